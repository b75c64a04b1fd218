"""The simulator: posed bodies in furnished rooms, rendered through depth sensor noise models."""
