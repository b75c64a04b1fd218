"""The torch networks. `shapes` and `weight_keys` are the only modules that do not import torch."""
