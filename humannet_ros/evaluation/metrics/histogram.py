"""Summary statistics of a stream of values, in bounded memory."""

from collections import Counter

import numpy as np

from humannet_ros.evaluation.metrics import Metrics

_BIN_COUNT = 30


class Histogram:
    """Stores an exact mean, and counts of the values rounded to three significant digits."""

    def __init__(self) -> None:
        self.count, self._total = 0, 0.0
        self._rounded_counts: Counter[float] = Counter()

    def add(self, value: float) -> None:
        """Add a finite `value`."""
        self.count += 1
        self._total += float(value)
        self._rounded_counts[float(f"{round(value, 9):.3g}")] += 1

    @property
    def mean(self) -> float | None:
        """The exact mean; None if `count` is 0."""
        return self._total / self.count if self.count else None

    def summarize(self) -> Metrics:
        """Return the statistics. The histogram's last bin includes the values above p99."""
        if not self.count:
            keys = ("mean", "median", "percentile_95", "max", "histogram")
            return {"count": 0, **dict.fromkeys(keys)}
        values, counts = np.array(sorted(self._rounded_counts.items())).T
        ranks = np.multiply((0.5, 0.95, 0.99), self.count)
        median, p95, p99 = values[np.searchsorted(counts.cumsum(), ranks)].tolist()
        bins, edges = np.histogram(values.clip(max=p99), _BIN_COUNT, (0, p99 or 1), weights=counts)
        return {
            "count": self.count,
            "mean": self.mean,
            "median": median,
            "percentile_95": p95,
            "max": float(values[-1]),
            "histogram": {"edges": edges.round(9).tolist(), "counts": bins.astype(int).tolist()},
        }
