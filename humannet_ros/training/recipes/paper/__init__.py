"""Recipes of the HumanNet paper's two networks, which only `architecture: paper` uses."""
