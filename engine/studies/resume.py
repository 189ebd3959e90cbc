"""Keeps the finished runs of an unfinished study. Forecasts have a cache of their own."""

import shutil
import struct
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from time import monotonic
from uuid import uuid4
from zlib import crc32

from foretrade.engine.studies.datasets import Span
from foretrade.engine.studies.fingerprint import fingerprint
from foretrade.engine.studies.trading import Case, Trace
from foretrade.feeds.bars import Bars
from foretrade.feeds.series import Series
from foretrade.strategies.versions import digest

# A study shorter than this writes nothing, and one that is killed loses no more than this.
SAVE_SECONDS = 2.0
# Before each packed run: its key, length and checksum.
_HEAD = struct.Struct("<64sQI")


class Checkpoint:
    """Runs are appended to a file. What cannot be written or read is run again.

    A key is made only when it is needed, because hashing the data and the code takes time.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"{uuid4().hex}.runs"
        self._earlier = {key: run for path in folder.glob("*.runs") for key, run in _read(path)}
        self._unsaved: list[tuple[Case, Span, Trace]] = []
        self._data_key = cache(_data_key)
        self._shared_keys: dict[tuple[int, int, Span], tuple[Case, str]] = {}
        self._saved_at = monotonic()

    def get(self, case: Case, span: Span) -> Trace | None:
        stored = self._earlier.pop(self._key(case, span), None) if self._earlier else None
        return Trace.unpacked(stored) if stored else None

    def put(self, case: Case, span: Span, trace: Trace) -> None:
        self._unsaved.append((case, span, trace))
        if monotonic() - self._saved_at > SAVE_SECONDS:
            self.save()

    def save(self) -> None:
        unsaved, self._unsaved = self._unsaved, []
        if unsaved:
            with suppress(OSError):
                self._path.parent.mkdir(parents=True, exist_ok=True)
                with self._path.open("ab", buffering=2**20) as file:
                    for case, span, trace in unsaved:
                        run = trace.packed()
                        file.write(_HEAD.pack(self._key(case, span), len(run), crc32(run)))
                        file.write(run)
        self._saved_at = monotonic()

    def discard(self) -> None:
        """A class may read files that no key covers, so nothing outlives a finished study."""
        shutil.rmtree(self._path.parent, ignore_errors=True)

    def _key(self, case: Case, span: Span) -> bytes:
        request = case.request
        if (alike := (id(request.plan), id(case.bars), span)) not in self._shared_keys:
            data = [self._data_key(one) for one in (*case.bars, *request.series.values())]
            settings = case.variant.base.source.plain(), case.dataset.layer.plain()
            shared = digest(repr((fingerprint(), settings, request.code.key, span)), *data)
            self._shared_keys[alike] = case, shared  # the case keeps those ids in use
        own = [(key, node.plain()) for key, node in case.variant.layers]
        return digest(self._shared_keys[alike][1], repr(own)).encode()


def _read(path: Path) -> Iterator[tuple[bytes, bytes]]:
    """Each key and packed run, up to where the file was cut short or damaged."""
    with suppress(OSError, struct.error), path.open("rb") as file:
        size = path.stat().st_size
        while True:
            key, length, checksum = _HEAD.unpack(file.read(_HEAD.size))
            if not length or crc32(run := file.read(min(length, size))) != checksum:
                return
            yield key, run


def _data_key(source: Bars | Series) -> str:
    details = (source.symbol, source.prices, source.instrument) if isinstance(source, Bars) else ()
    frame = source.frame
    terms = source.terms.arrays() if isinstance(source, Bars) and source.terms else ()
    return digest(repr((details, list(frame))), source.known_at, frame.to_numpy(float), *terms)
