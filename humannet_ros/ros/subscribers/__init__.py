"""Subscriptions of the perception node: depth, color and TF."""
