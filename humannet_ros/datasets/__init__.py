"""Dataset formats: the ground truth of synthetic datasets, and the label files of real ones."""
