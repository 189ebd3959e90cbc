"""The files of a run."""

import json
import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from foretrade.engine.results.csv_files import write_csv
from foretrade.engine.results.journal import JOURNAL
from foretrade.feeds.atomic import replacing
from foretrade.feeds.errors import UserError

# Text, a table, or a function that writes to a path. None removes the file of an earlier run.
Content: TypeAlias = str | pd.DataFrame | Callable[[Path], object] | None

FORMAT = 1
TABLES = ("equity", "fills", "orders", "trades", "symbols", "flows", "gains", "forecasts")
# What a page may hold only a part of.
DETAILS = ("trades", "symbols", "rejected", "holdings", "prices")
_PAGE = "report.html"
_STUDY_TABLES = ("variants.csv", "curves.csv")
# What each kind of run writes, beside its page. A JSON file's first key shows that it is ours.
_WRITTEN = {
    "run": (
        "summary.json",
        "report.json",
        "explain.json",
        *(f"{name}.csv" for name in TABLES),
        *(f"report_{name}.parquet" for name in DETAILS),
    ),
    "study": ("study.json", "results.csv", *_STUDY_TABLES),
    "tune": ("tune.json", "winner.yaml", *_STUDY_TABLES),
}
_OURS = re.compile(rb'\{\s*"format": ?\d+,\s*"(name|years)":')


def check_folder(folder: Path, kind: str = "run") -> None:
    """Refuse, before any work is done, a folder that a run cannot be written to."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))
    if not nearest.is_dir():
        raise UserError(f"cannot write to {folder}: {nearest} is a file")
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise UserError(f"cannot write to {folder}: {nearest} is read-only")
    if (folder / JOURNAL).exists():
        raise UserError(
            f"{folder} holds a paper account, which a backtest does not overwrite. "
            "Choose another folder with --out."
        )
    refuse_foreign_files(folder, kind)


def refuse_foreign_files(folder: Path, kind: str = "run") -> None:
    """Refuse to replace a file that no earlier run wrote."""
    ours = set()
    for names in _WRITTEN.values():
        if any(_is_ours(folder / name) for name in names if name.endswith(".json")):
            ours |= {*names, _PAGE}
    for name in (*_WRITTEN[kind], _PAGE):
        if name not in ours and os.path.lexists(folder / name):
            raise UserError(
                f"{folder / name} was not written by foretrade, and this run would replace it. "
                "Move it, or choose another folder with --out."
            )


def _is_ours(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return bool(_OURS.match(file.read(100)))
    except OSError:
        return False


def write_files(folder: Path, files: dict[str, Content]) -> None:
    """Replace these files in `folder`, the first one last. If one fails, the earlier ones stay.

    Each leaves `files` as it is written, so that its memory is free for the next.
    """
    removed = [name for name, content in files.items() if content is None]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with ExitStack() as drafts:
            for name in list(files):
                if (content := files.pop(name)) is None:
                    continue
                draft = drafts.enter_context(replacing(folder / name))
                if isinstance(content, str):
                    draft.write_text(content, encoding="utf-8")
                elif isinstance(content, pd.DataFrame):
                    write_csv(content, draft)
                else:
                    content(draft)
        for name in removed:
            (folder / name).unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"cannot write the run to {folder}: {error.strerror or error}") from error


def to_json(value: Any) -> str:
    """Strict JSON: NaN and infinity become null."""
    return json.dumps(jsonable(value), indent=2, allow_nan=False)


def jsonable(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    elif isinstance(value, pd.DataFrame):
        value = value.to_dict("records")
    if isinstance(value, Mapping | pd.Series):
        return {str(key): jsonable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [jsonable(item) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else str(value)
