"""The formats that `pack` opens on the submitter's machine. The board itself reads none of them."""
