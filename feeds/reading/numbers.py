"""Numbers as people write them: 1,845.00, 1.845,00, $318.89, 450.86K."""

import re
from collections.abc import Iterable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from foretrade.feeds.table import Floats

MISSING = ["", ".", "-", "--", "\u2013", "\u2014", "?", "null", "nan", "na", "n/a", "#n/a", "none"]
MISSING += ["nd", "n.a.", "<na>", "nat", "#n/a n/a"]

_DECORATION = r"[A-Z]{0,2}\$|[€£¥₹₩₿元円%'\"= \t" + "\u2019]|^[A-Z]{3}|[A-Z]{3}$"
_SCALES = {"K": 3, "M": 6, "B": 9, "T": 12}


def _proves(mark: str, other: str) -> re.Pattern[str]:
    """Matches a number that can be read only with `mark` as its decimal mark."""
    mark, other = re.escape(mark), re.escape(other)
    forms = (
        rf"\d*{mark}(\d\d?|\d{{4,}})",
        rf"(0|\d{{4,}}){mark}\d+",
        rf"\d+({other}\d{{2,3}})*{other}\d{{3}}{mark}\d+",
        rf"\d+({other}\d{{2,3}})+{other}\d{{3}}",
    )
    return re.compile(rf"\D{{0,5}}?({'|'.join(forms)})\D{{0,5}}")


_PROOFS = {".": _proves(".", ","), ",": _proves(",", ".")}


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark that most of the cells prove, if any does."""
    texts = [re.sub(r"[\s'\u2019]", "", cell) for cell in cells if len(cell) < 40]
    votes = {mark: sum(map(bool, map(proof.fullmatch, texts))) for mark, proof in _PROOFS.items()}
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def parse_numbers(cells: pd.Series, decimal: str) -> tuple[Floats, NDArray[np.bool_]]:
    """The cells as floats, and which of them hold something that is neither a number nor a gap."""
    if cells.dtype == float:
        return cells.to_numpy(copy=True), np.isinf(cells.to_numpy())
    if cells.dtype == object:
        # A spreadsheet column mixes text with true numbers, which have no decimal mark to read.
        is_text = np.array([isinstance(cell, str) for cell in cells.to_numpy()], dtype=bool)
        values, unread = parse_numbers(cells.where(is_text).astype("str"), decimal)
        numbers = pd.to_numeric(cells.mask(is_text), errors="coerce")
        numbers = numbers.to_numpy(float, na_value=np.nan)
        unread = unread | (~is_text & np.isnan(numbers) & cells.notna().to_numpy())
        return np.where(is_text, values, numbers), unread

    text = cells.astype("str")
    if not text.dropna().str.isascii().all():
        text = text.str.normalize("NFKC")
    text = text.str.strip()
    missing = text.isna() | text.str.lower().isin(MISSING)
    text = text.str.replace(_DECORATION, "", regex=True).str.replace("\u2212", "-").str.upper()
    text = text.str.replace(r"^\((.*)\)$", r"-\1", regex=True)
    point, group = (r"\.", ",") if decimal == "." else (",", r"\.")
    whole = rf"(\d+|\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}})"
    valid = text.str.fullmatch(rf"[-+]?({whole}({point}\d*)?|{point}\d+)(E[-+]?\d+|[KMBT])?")
    text = text.where(valid).str.replace(group, "", regex=True).str.replace(",", ".")
    for suffix, power in _SCALES.items():
        text = text.str.replace(suffix, f"E{power}")
    values = text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return values, (~valid & ~missing).to_numpy()
