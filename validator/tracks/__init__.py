"""The kinds of submission. Each track reads, checks and scores its own files."""
