"""Readers for the files of `pack llm`. Each keeps names, ids and verdicts, and drops all text."""
