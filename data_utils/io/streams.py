"""Takes a long stream a few items at a time, so that memory stays flat."""

import contextlib
import pickle
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from xlnet import files
from xlnet.errors import InputError

Item = TypeVar("Item")


def chunks(
    items: Iterable[Item], size: int, weigh: Callable[[Item], int] = lambda _: 1
) -> Iterator[list[Item]]:
    """Yields lists of `size` items or, with `weigh`, each as soon as it weighs `size`. The last may have less."""
    chunk, total = [], 0
    for item in items:
        chunk.append(item)
        if (total := total + weigh(item)) >= size:
            yield chunk
            chunk, total = [], 0
    if chunk:
        yield chunk


@contextlib.contextmanager
def spooled(items: Iterable[Item]) -> Iterator[Callable[[], Iterator[Item]]]:
    """Runs through all items, and gives a function that reads them again from a temporary file."""
    with tempfile.TemporaryFile() as file:
        count = 0
        with files.writing(tempfile.gettempdir()):
            for item in items:
                count += 1
                try:
                    pickle.dump(item, file)
                except RecursionError:
                    raise InputError(
                        f"row {count:,} of the input is nested too deeply. Flatten it."
                    ) from None

        def again() -> Iterator[Item]:
            file.seek(0)
            return (pickle.load(file) for _ in range(count))

        yield again
