"""Packing trials of attacked agents into an entry."""
