"""Trials of agents, from which the leaderboard recomputes edge weights and rates."""
