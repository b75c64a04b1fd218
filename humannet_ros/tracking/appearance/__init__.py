"""Re-identification by the color of each body region and by metric bone lengths.

`sampling` reads the colors, `descriptors` converts them to features, `similarity` compares
features, `gallery` stores them, and `reidentifier` decides the ids.
"""
