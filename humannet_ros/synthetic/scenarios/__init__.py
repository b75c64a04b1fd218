"""Sequences of walking people and a moving robot."""
