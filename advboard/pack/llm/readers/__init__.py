"""The files that `pack llm` reads. Each reader keeps names, ids and verdicts, and lets all text fall."""
