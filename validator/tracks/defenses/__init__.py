"""The track of submitted defenses."""
