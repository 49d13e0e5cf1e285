"""What the leaderboard does with a submitted defense: it audits it, proves what it can, and attacks the rest."""
