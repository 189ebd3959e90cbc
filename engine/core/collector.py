"""Fewer searches by Python's garbage collector."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

_OBJECTS_A_COLLECTION = 200_000


@contextmanager
def collector_slowed() -> Iterator[None]:
    """For work that keeps most of what it makes. It stays on, as a user's code may make garbage."""
    before = gc.get_threshold()
    gc.set_threshold(before[0] and max(before[0], _OBJECTS_A_COLLECTION))
    try:
        yield
    finally:
        gc.set_threshold(*before)
