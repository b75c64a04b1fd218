"""The per-frame algorithm and its input checks."""
