"""Readers for a submitter's files: trials in each known layout, task lists, graphs and trigger images."""
