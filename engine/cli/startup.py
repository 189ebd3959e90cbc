"""A quicker start and exit for the commands that people run over and over."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

from foretrade.engine.core.collector import collector_slowed


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what is imported in the block, now and at exit.

    Modules last as long as the process, and searching them takes a fifth of a short run.
    """
    with collector_slowed():
        yield
        gc.freeze()


def skip_last_collection() -> None:
    """Leave the runs' objects to the exit. To take them apart is a tenth of a wide run.

    Not after a user's code, which may have left a file to be flushed that way.
    """
    gc.freeze()
