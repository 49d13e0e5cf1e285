"""Run defenses on checked images."""
