"""A maintainer's work on suites: exporting, creating and auditing them, and carrying entries to a new version."""
