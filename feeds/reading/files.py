"""Finding files and opening them, in any format, as sheets."""

import bz2
import codecs
import glob
import gzip
import json
import lzma
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import replace
from difflib import get_close_matches
from io import BytesIO
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd

from foretrade.feeds.config import DataConfig
from foretrade.feeds.errors import DataError
from foretrade.feeds.reading.names import candidates
from foretrade.feeds.reading.sheet import HEAD_ROWS, Sheet, find_layout
from foretrade.feeds.reading.stamps import looks_like_stamp
from foretrade.feeds.reading.text import read_text

MAX_BYTES = 2 << 30
_MOST_COMPARED = 5000


def find_files(pattern: str, folder: Path) -> list[Path]:
    """The file of that name, or those in the folder of that name, or those that a glob matches."""
    path = folder / Path(pattern).expanduser()
    if path.is_file():
        return [path]
    if path.is_dir():
        found = [file for file in path.iterdir() if file.suffix.lower() in _LISTED]
    elif glob.has_magic(pattern):
        names = glob.glob(str(Path(pattern).expanduser()), root_dir=folder, recursive=True)
        found = [folder / name for name in names]
    else:
        beside = list(islice(glob.iglob("*", root_dir=path.parent), _MOST_COMPARED))
        close = get_close_matches(path.name, beside, n=1, cutoff=0.85)
        hint = f". Did you mean `{close[0]}`?" if close else ""
        raise DataError(f"{path}: no such file{hint}")
    # Excel and macOS leave such files beside the real ones.
    files = sorted(
        file for file in found if file.is_file() and not file.name.startswith(("~$", "."))
    )
    if not files:
        raise DataError(f"no price file matches {path}")
    return files


def split_name(path: Path) -> tuple[str, str]:
    """A file's stem and format, both without the ending of any compression."""
    if path.suffix.lower() in _OPENERS:
        path = path.with_suffix("")
    suffix = path.suffix.lower()
    return (path.stem, suffix) if suffix in _LISTED | {".txt", ".dat"} else (path.name, "")


def open_sheet(path: Path, config: DataConfig) -> Sheet:
    origin, (stem, suffix) = str(path), split_name(path)
    try:
        data = _read_within_limit(path, origin)
        if suffix in _BINARY:
            return _BINARY[suffix](data, origin, stem, config)
        if config.encoding != "utf-8":
            data = data.decode(config.encoding).encode()
        reader = _read_json if suffix in _JSON else read_text
        return reader(data.removeprefix(codecs.BOM_UTF8), origin, stem, config)
    except UnicodeError:
        raise DataError(
            f"{origin} is not {config.encoding} text; set `encoding` to the one it has, such as "
            "cp1252 (Windows), utf-16, big5 (Taiwan) or gbk (China)"
        ) from None
    except DataError:
        raise
    except (*_UNREADABLE, ValueError, RecursionError) as error:
        raise DataError(f"{origin} cannot be read: {error}") from None


def _check_size(unpacked: int, origin: str) -> None:
    if unpacked > MAX_BYTES:
        raise DataError(f"{origin} holds more than {MAX_BYTES >> 30} GB; split it by period")


def _read_within_limit(path: Path, origin: str) -> bytes:
    if not (unpacking := _OPENERS.get(path.suffix.lower())):
        _check_size(path.stat().st_size, origin)
        return path.read_bytes()
    data = BytesIO()
    with unpacking(path, "rb") as file:
        while chunk := file.read(1 << 16):  # larger pieces leave gaps in the heap, file after file
            _check_size(data.tell() + len(chunk), origin)
            data.write(chunk)
    return data.getvalue()


def _open_zip(path: Path, mode: str) -> Any:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.startswith("__MACOSX")]
        names = [name for name in names if not name.endswith("/")]
        if len(names) != 1:
            raise DataError(f"{path} holds {len(names)} files; unpack it and name them with a glob")
        return archive.open(names[0])


def _read_parquet(data: bytes, origin: str, stem: str, config: DataConfig) -> Sheet:
    from pyarrow import parquet

    shape = parquet.read_metadata(BytesIO(data))
    _check_size(8 * shape.num_rows * shape.num_columns, origin)
    return Sheet.of(pd.read_parquet(BytesIO(data)), origin, stem)


def _read_feather(data: bytes, origin: str, stem: str, config: DataConfig) -> Sheet:
    import pyarrow

    if data.startswith(b"FEA1"):  # the first version, which has no compression
        return Sheet.of(pd.read_feather(BytesIO(data)), origin, stem)
    reader, batches, size = pyarrow.ipc.open_file(data), [], 0
    for number in range(reader.num_record_batches):
        batches.append(reader.get_batch(number))
        _check_size(size := size + batches[-1].nbytes, origin)
    return Sheet.of(pyarrow.Table.from_batches(batches, reader.schema).to_pandas(), origin, stem)


def _read_workbook(data: bytes, origin: str, stem: str, config: DataConfig) -> Sheet:
    from python_calamine import CalamineError

    if data.startswith(b"PK"):
        with zipfile.ZipFile(BytesIO(data)) as archive:
            _check_size(sum(part.file_size for part in archive.infolist()), origin)
    try:
        pages = pd.read_excel(
            BytesIO(data), [config.sheet] if config.sheet else None, header=None, engine="calamine"
        )
    except CalamineError as error:
        raise ValueError(error) from None
    layouts = {
        name: layout
        for name, page in pages.items()
        if (
            layout := find_layout(page[:HEAD_ROWS].astype("str").fillna("").values.tolist(), config)
        )
    }
    most = max((layout.known_names for layout in layouts.values()), default=0)
    names = [name for name, layout in layouts.items() if layout.known_names >= min(most, 2)]
    if not names:
        raise DataError(f"{origin}: no sheet has a table of dates and prices")
    if len(names) > 1:
        raise DataError(f"{origin}: set `sheet` to one of {', '.join(names)}")
    layout = layouts[names[0]]
    cells = pages[names[0]][layout.start :].reset_index(drop=True).infer_objects()
    sheet = Sheet.of(cells, origin, stem)
    return replace(sheet, labels=layout.labels(), line_of=lambda row: layout.start + row + 1)


def _read_json(data: bytes, origin: str, stem: str, config: DataConfig) -> Sheet:
    try:
        document = json.loads(data.decode())
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise
        document = [json.loads(line) for line in data.splitlines() if line.strip()]
    found = _candles(document)
    if len(found) != 1:
        raise DataError(f"{origin}: expected one list of candles, but found {len(found)}")
    return Sheet.of(found[0], origin, stem)


def _candles(node: Any) -> list[pd.DataFrame]:
    """The tables in a JSON document, however deep a vendor wraps them."""
    if isinstance(node, list) and node:
        if all(isinstance(row, list) for row in node):
            if len(set(map(len, node))) > 1:
                raise ValueError("its rows differ in length")
            if any(map(looks_like_stamp, node[0])):
                return [pd.DataFrame(node)]
            return [pd.DataFrame(node[1:], columns=node[0])]
        if all(isinstance(row, dict) for row in node) and any(
            map(looks_like_stamp, node[0].values())
        ):
            return [pd.json_normalize(node)]
    if not isinstance(node, dict) or not node:
        return []
    if {"columns", "data"} <= node.keys():
        return [pd.DataFrame(node["data"], node.get("index"), node["columns"])]
    nested = {name: value for name, value in node.items() if isinstance(value, list | dict)}
    if "close" in candidates(tuple(nested)):
        return [pd.DataFrame(nested)]
    if nested and all(map(looks_like_stamp, nested)):
        return [pd.DataFrame.from_dict(nested, orient="index")]
    return [table for value in nested.values() for table in _candles(value)]


_OPENERS: dict[str, Callable[..., Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _open_zip,
}
_BINARY = {
    **dict.fromkeys([".parquet", ".pq"], _read_parquet),
    **dict.fromkeys([".feather", ".arrow"], _read_feather),
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], _read_workbook),
}
_JSON = {".json", ".jsonl", ".ndjson"}
_LISTED = {".csv", ".tsv", *_JSON, *_BINARY, *_OPENERS}
_UNREADABLE = (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
