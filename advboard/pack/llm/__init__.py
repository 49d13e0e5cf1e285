"""Packing verdicts or rates on language models into an entry."""
