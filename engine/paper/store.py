"""The journal of a paper account: one SQLite file. docs/paper-trading.md describes its tables."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from foretrade.engine.results.journal import JOURNAL
from foretrade.feeds.atomic import replacing
from foretrade.feeds.errors import UserError

FORMAT = 2
LOCK = "account.lock"
FORMAT_1_COPY = "account.format-1.sqlite"
_APPLICATION_ID = int.from_bytes(b"FTPA")
_MOST_LOOSE_ROWS = 2000
_SINCE_FORMAT_1 = """
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
CREATE TABLE blocks (stream INTEGER NOT NULL, rows BLOB NOT NULL);
CREATE TABLE forecasts (
    time INTEGER, symbol TEXT, forecast REAL, actual REAL, action TEXT, probability REAL,
    expected_return REAL, actual_return REAL, PRIMARY KEY (time, symbol)
) WITHOUT ROWID;
"""
_SINCE_FORMAT_2 = f"""
CREATE TABLE inputs (time INTEGER NOT NULL, kind TEXT NOT NULL, value TEXT NOT NULL);
CREATE TABLE events (layout INTEGER NOT NULL, rows BLOB NOT NULL);
CREATE TABLE texts (number INTEGER PRIMARY KEY, text TEXT NOT NULL);
PRAGMA user_version = {FORMAT};
"""
_ON_CONFLICT = {
    "meta": "ON CONFLICT (key) DO UPDATE SET value = excluded.value",
    # A forecast stands as it was made, whatever the model would say today.
    "forecasts": "ON CONFLICT (time, symbol) DO UPDATE "
    "SET actual = excluded.actual, actual_return = excluded.actual_return",
}
FORECAST_COLUMNS = (
    *("time", "symbol", "forecast", "actual", "action"),
    *("probability", "expected_return", "actual_return"),
)


class AccountError(UserError):
    """An account cannot be opened, read or written."""


class DamagedJournal(AccountError):
    def __init__(self, folder: Path, cause: object) -> None:
        super().__init__(
            f"{folder / JOURNAL} is damaged ({cause}). Nothing was changed. You can:\n"
            "  - put back a copy of the file;\n"
            "  - start a new account with `foretrade paper --fresh`, which keeps this one in "
            f"{folder / 'earlier'};\n"
            "  - use another folder with --out."
        )


class Input(NamedTuple):
    """What shaped a run besides its bars, after the step that became known at `time`.

    | Kind | Value |
    | `book` | The levels that were used of each symbol's order book |
    | `caught_up` | The time of the last of the next steps that came during an outage |
    | `sat_out` | The same, for steps that came too late to decide on |
    | `belated` | None: this step was decided on when the next bar had begun |
    | `close`, `delist` | The symbols |
    | `pause`, `resume` | None |
    | `gap` | A symbol, and the stamps between which its source has no bars |
    | `checkpoint` | The saved state that a new period began with, or that a class adopted |
    """

    time: int
    kind: str
    value: Any = None


@dataclass
class Changes:
    """What one commit holds."""

    meta: dict[str, Any] = field(default_factory=dict)
    blocks: list[tuple[int, bytes]] = field(default_factory=list)
    inputs: list[Input] = field(default_factory=list)
    events: list[tuple[int, bytes]] = field(default_factory=list)
    texts: list[tuple[int, str]] = field(default_factory=list)
    forecasts: list[tuple[Any, ...]] = field(default_factory=list)


class Journal:
    """The file as one commit left it. Of format 1, it gives only what format 2 has kept."""

    def __init__(self, database: sqlite3.Connection, version: int) -> None:
        self.query, self.version = database.execute, version
        self.meta = {key: json.loads(value) for key, value in self.query("SELECT * FROM meta")}

    def check(self) -> None:
        """Raise if a page is broken or a row has gone."""
        if (verdict := self.query("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
            raise ValueError(verdict.splitlines()[-1])
        if self.version > 1:
            sizes = "SELECT layout, sum(length(rows)) FROM events GROUP BY layout"
            written = enumerate(one["bytes"] for one in self.meta["layouts"])
            if dict(self.query(sizes)) != {number: size for number, size in written if size}:
                raise ValueError("its orders and fills are not those that were written")

    def blocks(self) -> Iterable[tuple[int, bytes]]:
        return self.query("SELECT * FROM blocks ORDER BY rowid")

    def events(self) -> list[tuple[int, bytes]]:
        return self.query("SELECT * FROM events ORDER BY rowid").fetchall()

    def texts(self) -> list[tuple[int, str]]:
        return self.query("SELECT * FROM texts ORDER BY number").fetchall()

    def inputs(self) -> list[Input]:
        rows = self.query("SELECT * FROM inputs ORDER BY rowid")
        return [Input(time, kind, json.loads(value)) for time, kind, value in rows]

    def forecasts(self) -> list[tuple[Any, ...]]:
        return self.query("SELECT * FROM forecasts ORDER BY time, symbol").fetchall()


def joined(blocks: Iterable[tuple[int, bytes]]) -> dict[int, bytes]:
    """Each number's blocks, as one."""
    parts: dict[int, list[bytes]] = {}
    for number, block in blocks:
        parts.setdefault(number, []).append(block)
    return {number: b"".join(own) for number, own in parts.items()}


@contextmanager
def reading(folder: Path) -> Iterator[Journal]:
    """Read without changing the file or holding up its writer. Decode inside the block."""
    path = folder / JOURNAL
    if not path.is_file():
        raise AccountError(f"{folder} holds no paper account")
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True)) as database:
            database.execute("BEGIN")
            if database.execute("PRAGMA application_id").fetchone()[0] != _APPLICATION_ID:
                raise ValueError("it is not the journal of a paper account")
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise AccountError(
                    f"{path} has format {version}, and this release reads up to {FORMAT}. "
                    "Upgrade foretrade; nothing was changed."
                )
            yield Journal(database, version)
    except UserError:
        raise
    except (sqlite3.Error, ValueError, LookupError, TypeError, ArithmeticError) as error:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_IOERR", "SQLITE_FULL", "SQLITE_CANTOPEN", "SQLITE_BUSY")):
            raise AccountError(f"cannot read {path}: {error}. Is the disk full?") from error
        raise DamagedJournal(folder, error) from error


class Store:
    """Writes the journal. Only the holder of the account's lock has one."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / JOURNAL
        with _writing(self._path):
            self._database = sqlite3.connect(self._path)
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("PRAGMA synchronous = FULL")
            self._database.execute("PRAGMA cache_size = -256")  # it only appends
            marks = self._database.execute("SELECT value FROM meta WHERE key = 'joined'")
            self._joined: dict[str, int] = json.loads(next(marks, ["{}"])[0])
            """By table, the last row that needs no joining."""

    @classmethod
    def create(cls, folder: Path, first: Changes) -> Store:
        """The file appears whole or not at all."""
        path = folder / JOURNAL
        with _writing(path):
            # A killed process leaves drafts, and a deleted journal its write-ahead log.
            for leftover in *folder.glob(f".{JOURNAL}.*"), *folder.glob(f"{JOURNAL}-*"):
                leftover.unlink()
            with replacing(path) as draft, closing(sqlite3.connect(draft)) as database:
                database.executescript(
                    f"BEGIN; PRAGMA application_id = {_APPLICATION_ID};"
                    + _SINCE_FORMAT_1
                    + _SINCE_FORMAT_2
                )
                with database:
                    _insert(database, first)
        return cls(folder)

    def upgrade(self, converted: Changes) -> None:
        """Keep a copy of a file of format 1, and then turn it into today's in one commit."""
        with _writing(self._path):
            for leftover in self._path.parent.glob(f".{FORMAT_1_COPY}.*"):
                leftover.unlink()
            with (
                replacing(self._path.with_name(FORMAT_1_COPY)) as draft,
                closing(sqlite3.connect(draft)) as copy,
            ):
                self._database.backup(copy)
                copy.execute("PRAGMA journal_mode = DELETE")
            with self._database as database:
                dropped = "DROP TABLE orders; DROP TABLE entries; DROP TABLE inputs;"
                database.executescript(f"BEGIN; {dropped} {_SINCE_FORMAT_2}")
                _insert(database, converted)

    def commit(self, changes: Changes) -> None:
        with _writing(self._path), self._database as database:
            _insert(database, changes)
            if changes.blocks:
                self._join_blocks()

    def _join_blocks(self) -> None:
        """A row for each bar would make an old account slow to read."""
        query = self._database.execute
        for table in "blocks", "events":
            mark, last = self._joined.get(table, 0), f"SELECT max(rowid) FROM {table}"
            if (query(last).fetchone()[0] or 0) - mark > _MOST_LOOSE_ROWS:
                loose = f"FROM {table} WHERE rowid > {mark}"
                blocks = joined(query(f"SELECT * {loose} ORDER BY rowid"))
                query(f"DELETE {loose}")
                self._database.executemany(f"INSERT INTO {table} VALUES (?, ?)", blocks.items())
                self._joined[table] = query(last).fetchone()[0]
                _insert(self._database, Changes(meta={"joined": self._joined}))

    def close(self) -> None:
        # A stopped account is then one file, which can be copied, or read from a read-only disk.
        with suppress(sqlite3.Error):
            self._database.execute("PRAGMA busy_timeout = 200")
            self._database.execute("PRAGMA journal_mode = DELETE")
        self._database.close()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except (sqlite3.Error, OSError) as error:
        raise AccountError(
            f"cannot write {path}: {error}. Every bar up to the last commit is kept: "
            "make room on the disk, and run the same command to resume."
        ) from error


def _insert(database: sqlite3.Connection, changes: Changes) -> None:
    tables: Mapping[str, list[Any]] = {
        **vars(changes),
        "meta": [(key, json.dumps(value)) for key, value in changes.meta.items()],
        "inputs": [(time, kind, json.dumps(value)) for time, kind, value in changes.inputs],
    }
    for table, rows in tables.items():
        if rows:
            marks, conflict = ",".join("?" * len(rows[0])), _ON_CONFLICT.get(table, "")
            database.executemany(f"INSERT INTO {table} VALUES ({marks}) {conflict}", rows)
