"""Maps each trained network to its recipe, the module that defines its samples and loss.

A recipe defines:
    BATCH_SIZE: Samples per step on the CPU.
    OUTPUT_LAYERS: Name prefixes of the matrices that use AdamW; the others use Muon.
    load_source(data, split): Loads the "training" or "validation" split of a data directory.
    generate_samples(rng, source, *, reuse_count, output_directory): An infinite iterator.
    compute_loss(network, batch): Returns the loss and named metrics. The names are log keys.
    initialize_network(network, source): Optional. Data-dependent setup of a new network.
    subsample_batch(batch, progress): Optional. Reduces a CPU batch; `progress` is 0 to 1.
"""

from importlib import import_module
from typing import Any


def get_recipe(network_name: str) -> Any:
    """Return the recipe of a network in `inference.registry.TRAINED_NETWORKS`."""
    return import_module(f"{__package__}.{network_name.replace('paper_', 'paper.')}")
