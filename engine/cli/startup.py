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
    """Exit without freeing the runs' objects, which takes a tenth of a wide run.

    Do not call it after a user's code: freeing them may flush a file that it left open.
    """
    gc.freeze()
