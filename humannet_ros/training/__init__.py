"""Training of the networks. No runtime module imports this package."""
