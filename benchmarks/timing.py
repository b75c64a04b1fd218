"""Interleaved timing of several cases, so that all run under the same load and CPU frequency."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import cycle
from typing import Any

import numpy as np

WARM_UP_CALLS, TIMED_CALLS = 2, 10
SETTLE_SECONDS = 0.1
"""Lets the worker threads of the previous case stop spinning before the next case starts."""


@dataclass
class BenchmarkCase:
    """A function to time, and its measurements.

    Attributes:
        name: The label in the results.
        run: Processes one input. Returns the number of people detected, or None if unknown.
        inputs: The arguments of `run`, used cyclically.
        durations: Seconds of each timed call.
        person_counts: The result of each timed call.
    """

    name: str
    run: Callable[[Any], int | None]
    inputs: Sequence[Any]
    durations: list[float] = field(default_factory=list)
    person_counts: list[int | None] = field(default_factory=list)

    def compute_summary(self) -> dict[str, Any]:
        """Return the median, mean and p95 in milliseconds, and the range of person counts."""
        median, p95 = np.percentile(self.durations, (50, 95)) * 1000
        mean, counts = np.mean(self.durations) * 1000, self.person_counts
        count_range = None if None in counts else [min(counts), max(counts)]
        return {"median_ms": median, "mean_ms": mean, "p95_ms": p95, "people": count_range}


def run_interleaved(cases: Sequence[BenchmarkCase], round_count: int) -> None:
    """Time a few calls of each case per round, in an order that is shuffled every round."""
    input_iterators = [cycle(case.inputs) for case in cases]
    rng = np.random.default_rng(0)
    for _ in range(round_count):
        for index in rng.permutation(len(cases)):
            case, inputs = cases[index], input_iterators[index]
            time.sleep(SETTLE_SECONDS)
            for _ in range(WARM_UP_CALLS):
                case.run(next(inputs))
            for _ in range(TIMED_CALLS):
                argument = next(inputs)
                start_time = time.perf_counter()
                person_count = case.run(argument)
                case.durations.append(time.perf_counter() - start_time)
                case.person_counts.append(person_count)
