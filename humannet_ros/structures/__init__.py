"""The data types that pass between layers."""
