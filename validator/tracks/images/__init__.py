"""Adversarial images, which the leaderboard re-scores."""
