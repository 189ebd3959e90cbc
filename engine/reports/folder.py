"""Reads what a backtest, a paper account or a study left in its folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from foretrade.engine.results.files import FORMAT
from foretrade.engine.results.journal import JOURNAL
from foretrade.feeds.errors import UserError

Json = dict[str, Any]

KINDS = {
    JOURNAL: "paper",
    "summary.json": "run",
    "study.json": "study",
    "tune.json": "tune",
}
# Where paper accounts go by default, within the folder of runs.
ACCOUNTS = "paper"
DIGEST_FORMAT = 2
_NAMES = ["symbol", "variant", "strategy", "dataset"]
_TIMES = ["time", "opened", "closed"]


class ReportError(UserError):
    """A folder's files cannot be made into a page."""


@dataclass(frozen=True)
class RunFiles:
    """The contents of summary.json, explain.json and report.json."""

    summary: Json
    explanation: Json
    digest: Json


@dataclass(frozen=True)
class Folder:
    """With `root`, a file that a link places outside it counts as missing."""

    path: Path
    root: Path | None = None

    @property
    def name(self) -> str:
        return (
            self.path.relative_to(self.root).as_posix() if self.root else self.path.resolve().name
        )

    @cached_property
    def kind(self) -> str | None:
        """Where a run and a study of one name share a folder, the later one counts."""
        written = self.written()
        return (
            "paper" if "paper" in written else max(written, key=written.__getitem__, default=None)
        )

    def written(self) -> dict[str, int]:
        """When the file that tells each kind was written, which is after the others."""
        times = {}
        for name, kind in KINDS.items():
            with suppress(OSError):
                if file := self.find(name):
                    times[kind] = file.stat().st_mtime_ns
        return times

    def find(self, name: str) -> Path | None:
        try:
            if not (self.path / name).is_file():
                return None
            file = (self.path / name).resolve()
            return file if self.root is None or file.is_relative_to(self.root.resolve()) else None
        except OSError:  # no permission, or a name that no file can have
            return None

    def file(self, name: str) -> Path:
        if (file := self.find(name)) is None:
            raise ReportError(f"{self.path} has no {name}. Run it again to write one.")
        return file

    def json(self, name: str, newest: int = FORMAT) -> Json:
        with self.reading(name):
            content = json.loads(self.file(name).read_bytes())
            if not 1 <= content.get("format", 1) <= newest:
                raise ReportError(
                    f"{self.path / name} has format {content['format']}, and this version of "
                    f"foretrade reads up to format {newest}"
                )
            return content

    def table(self, name: str) -> pd.DataFrame:
        """Only an empty cell is missing: NA is a symbol, and None may be a setting.

        Times are on the market's clock, and names lose the mark that guards a spreadsheet.
        """
        with self.reading(name):
            texts = dict.fromkeys(_NAMES, str)
            table = pd.read_csv(self.file(name), keep_default_na=False, na_values=[""], dtype=texts)
            for key in table.columns.intersection(_NAMES):
                table[key] = table[key].str.replace(r"^'([-=+@])", r"\1", regex=True)
            for key in table.columns.intersection(_TIMES):
                table[key] = pd.to_datetime(table[key].astype("str").str[:19])
            return table

    def digest(self) -> Json:
        return self.json("report.json", DIGEST_FORMAT)

    @contextmanager
    def reading(self, name: str = "") -> Iterator[None]:
        """Turn what a file that was cut short or edited causes into a message."""
        try:
            yield
        except UserError:
            raise
        except OSError as error:
            raise ReportError(f"cannot read {self.path / name}: {error.strerror}") from error
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ReportError(
                f"{self.path / name} is not as foretrade wrote it ({cause}). Run it again."
            ) from error


def folders_in(root: Path) -> list[Folder]:
    """The runs, accounts and studies in `root`, and in its folder of accounts."""
    paths = sorted([*root.glob("*"), *root.glob(f"{ACCOUNTS}/*")], key=lambda p: str(p).casefold())
    return [folder for path in paths if (folder := Folder(path, root)).kind]
