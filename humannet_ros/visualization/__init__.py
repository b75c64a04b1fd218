"""Draws results on images."""
