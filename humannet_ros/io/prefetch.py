"""Reads and decodes input on a background thread, while the networks run on the main thread."""

from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

Item = TypeVar("Item")


@contextmanager
def prefetch_items(
    items: Generator[Item, None, None], buffer_size: int = 3
) -> Iterator[Iterator[Item]]:
    """Iterate over `items` in the background, keeping at most `buffer_size` of them ready.

    No item may be None. An exception is raised at the index at which the generator raised it.
    """
    with ThreadPoolExecutor(1, "reader") as executor:
        futures = deque(executor.submit(next, items, None) for _ in range(buffer_size))

        def iterate_results() -> Iterator[Item]:
            while (item := futures.popleft().result()) is not None:
                futures.append(executor.submit(next, items, None))
                yield item

        try:
            yield iterate_results()
        finally:
            for future in futures:
                future.cancel()
            executor.submit(items.close)  # queued behind a read that may still be running
