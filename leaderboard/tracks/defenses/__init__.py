"""The rankings of defenses, and the pages of submitted ones."""
