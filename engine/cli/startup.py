"""A quicker start and exit for the commands that people run over and over."""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager

from foretrade.engine.core.collector import collector_paused


@contextmanager
def importing() -> Iterator[None]:
    """Keep the garbage collector off what is imported in the block, now and at exit.

    Modules last as long as the process, and searching them takes a fifth of a short run.
    """
    with collector_paused():
        yield
        gc.freeze()


def skip_last_collection() -> None:
    """At exit Python takes a run's objects apart one by one, which is a tenth of a wide run.

    Not after a user's code, which may have left a file to be flushed that way.
    """
    atexit.register(gc.freeze)
