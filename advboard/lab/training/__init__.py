"""Train the weights of the shipped suites."""
