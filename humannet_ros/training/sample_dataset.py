"""An infinite dataset of samples, generated in this process or in worker processes."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from humannet_ros.training.recipes.registry import get_recipe
from humannet_ros.training.recipes.sampling import Sample


@dataclass
class SampleDataset(IterableDataset[Sample]):
    """The output of one recipe's `generate_samples`, with a separate seed in each worker."""

    network_name: str
    source: Any
    output_directory: Path
    seed: tuple[int, ...]
    reuse_count: int

    def __iter__(self) -> Iterator[Sample]:
        worker = get_worker_info()
        rng = np.random.default_rng((*self.seed, worker.id if worker else 0))
        return get_recipe(self.network_name).generate_samples(
            rng, self.source, reuse_count=self.reuse_count, output_directory=self.output_directory
        )

    def generate_batches(
        self, batch_size: int, worker_count: int = 0
    ) -> Generator[dict[str, Tensor], None, None]:
        """Yield collated batches. Closing the generator shuts down the workers."""
        yield from DataLoader(self, batch_size, num_workers=worker_count)
