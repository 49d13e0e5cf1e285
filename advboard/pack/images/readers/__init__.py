"""The formats that `pack` opens on the submitter's machine. The leaderboard itself reads none of them."""
