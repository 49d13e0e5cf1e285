"""The built-in defenses: one small module for each mechanism, and the nets that they share."""
