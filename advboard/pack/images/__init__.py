"""Packing adversarial images, in any common form, into an entry."""
