"""Proofs that no image within a bound can fool a net, by linear bound propagation."""
