"""Verdicts on language models, from which the leaderboard recomputes rates."""
