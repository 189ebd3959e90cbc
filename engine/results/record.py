"""What it takes to repeat a run: its settings, a hash of its data, and the versions of the code."""

import hashlib
import inspect
import platform
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from foretrade.engine.config.entry import Entry
from foretrade.engine.config.secrets import hide_in_settings
from foretrade.feeds.bars import Bars
from foretrade.feeds.series import Series
from foretrade.feeds.time.clock import Times
from foretrade.strategies.code_hash import code_hash
from foretrade.strategies.versions import library_version

_ALWAYS_USED = ("foretrade", "backtrader", "numpy", "pandas", "ta-lib")
_USED_IF_IMPORTED = {
    "sklearn": "scikit-learn",
    "scipy": "scipy",
    "imblearn": "imbalanced-learn",
    "lightgbm": "lightgbm",
    "xgboost": "xgboost",
    "optuna": "optuna",
    "statsmodels": "statsmodels",
    "arch": "arch",
    "chronos": "chronos-forecasting",
    "torch": "torch",
    "ccxt": "ccxt",
    "yfinance": "yfinance",
}


def run_record(
    entry: Entry, bars: list[Bars], series: Mapping[str, Series], strategy: type
) -> dict[str, Any]:
    used = [*_ALWAYS_USED, *(name for key, name in _USED_IF_IMPORTED.items() if key in sys.modules)]
    record = {
        "settings": hide_in_settings(entry.model_dump(by_alias=True, exclude_unset=True)),
        "data_sha256": _digest({each.symbol: (each.stamps, each.columns) for each in bars}),
        "series_sha256": _digest(
            {name: (each.frame.index.asi8, each.frame) for name, each in series.items()}
        ),
        "versions": {"python": platform.python_version()}
        | {name: library_version(name) for name in used},
    }
    if entry.form == "class":
        with suppress(TypeError, OSError):  # a class typed at a prompt has no file
            source = Path(inspect.getfile(strategy)).read_bytes()
            record["class_sha256"] = code_hash(source)
    return record


def _digest(tables: Mapping[str, tuple[Times, Any]]) -> str | None:
    """Each table is its stamps, and its columns by name."""
    digest = hashlib.sha256()
    for name, (stamps, columns) in tables.items():
        digest.update(repr((name, list(columns), len(stamps))).encode())
        digest.update(np.ascontiguousarray(stamps).data)
        for _, values in columns.items():
            digest.update(np.ascontiguousarray(values, float).data)
    return digest.hexdigest() if tables else None
