import bz2
import gzip
import lzma
import os
import signal
import threading
import zipfile

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from foretrade.feeds import DataError
from foretrade.feeds.reading import files
from support.files import HEADER, load_text, stamps

ROWS = "2024-01-12,1200.5,1300,1100,1250.25,1500\n2024-01-15,1250,1260,990.5,999,2500000\n"
CLEAN = HEADER + ROWS
VALUES = [[1200.5, 1300, 1100, 1250.25, 1500], [1250, 1260, 990.5, 999, 2500000]]

SAVED = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "spaces": CLEAN.replace(",", "   "),
    "padded": CLEAN.replace(",", " , "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "titles": "Prices of X\nExported,2024-02-01,2 rows\n\n" + CLEAN,
    "units": HEADER + ",USD,USD,USD,USD,shares\n" + ROWS,
    "footer": CLEAN + "\nSource: a vendor\n",
    "total": CLEAN + "Total,,,,,2501500\n",
    "header again": HEADER + ROWS.replace("\n", "\n" + HEADER, 1),
    "blank rows": CLEAN.replace("\n", "\n,,,,,\n\n"),
    "trailing commas": HEADER + ROWS.replace("\n", ",\n"),
    "no header": ROWS,
    "newest first": HEADER + "".join(reversed(ROWS.splitlines(keepends=True))),
    "repeated": CLEAN + ROWS,
    "row numbers": "," + HEADER + "0," + ROWS.replace("\n", "\n1,", 1),
    "unnamed dates": CLEAN.removeprefix("date"),
    "from R": "X.Open,X.High,X.Low,X.Close,X.Volume\n" + ROWS,
    "units in names": "Trade Date,Open ($),High ($),Low ($),Close ($),Volume (shares)\n" + ROWS,
    "german": "Datum;Eröffnung;Hoch;Tief;Schluss;Volumen\n"
    "12.01.2024;1.200,50 €;1.300 €;1.100 €;1.250,25 €;1.500\n"
    "15.01.2024;1.250 €;1.260 €;990,50 €;999 €;2.500.000\n",
    "decorated": HEADER + '"Jan 12, 2024","$1,200.50",1 300,1\'100,"USD 1,250.25",1.5K\n'
    '"Jan 15, 2024","$1,250","1,260",990.5,999,"25,00,000"\n',
}


@pytest.mark.parametrize("form", SAVED)
def test_saved_forms_give_the_same_bars(load, form):
    bars = load(SAVED[form])
    assert bars.symbol == "X"
    assert stamps(bars.frame) == ["2024-01-12", "2024-01-15"]
    assert bars.frame.iloc[:, :5].values.tolist() == VALUES


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_compressed(load, suffix, module):
    bars = load(module.compress(CLEAN.encode()), f"BRK.B.csv.{suffix}")
    assert (bars.symbol, bars.frame.values.tolist()) == ("BRK.B", VALUES)


def test_zip_holds_one_file(load, tmp_path):
    with zipfile.ZipFile(tmp_path / "made.zip", "w") as archive:
        archive.writestr("X.csv", CLEAN)
    assert load((tmp_path / "made.zip").read_bytes(), "X.zip").frame.values.tolist() == VALUES
    with zipfile.ZipFile(tmp_path / "made.zip", "a") as archive:
        archive.writestr("Y.csv", CLEAN)
    with pytest.raises(DataError, match="holds 2 files"):
        load((tmp_path / "made.zip").read_bytes(), "X.zip")


def test_size_limit_counts_unpacked_bytes(load, monkeypatch):
    monkeypatch.setattr(files, "MAX_BYTES", 10_000)
    with pytest.raises(DataError, match="holds more than"):
        load(gzip.compress((CLEAN * 1000).encode()), "X.csv.gz")


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_take_a_setting(load, encoding):
    text = SAVED["german"].encode(encoding)
    with pytest.raises(DataError, match="set `encoding`"):
        load(text)
    assert load(text, encoding=encoding).frame.values.tolist() == VALUES


@pytest.mark.parametrize(("mark", "other"), [".,", ",."])
def test_ambiguous_decimal_mark(load, mark, other):
    text = f"date;close\n2024-01-12;1{mark}234\n2024-01-15;1{mark}250\n"
    with pytest.raises(DataError, match=r"line 2: '1.234'.*`decimal"):
        load(text)
    assert load(text, decimal=mark).frame["close"].tolist() == [1.234, 1.25]
    assert load(text, decimal=other).frame["close"].tolist() == [1234, 1250]


def test_small_prices_are_not_rounded(load):
    closes = load("date,close\n2024-01-12,1.0849\n2024-01-15,0.004\n").frame["close"]
    assert closes.tolist() == [1.0849, 0.004]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "it is empty"),
        ("<html>Too many requests</html>", "found no table"),
        (HEADER, "no rows of prices"),
        (CLEAN + "\n2024-01-16,1,2,1,#REF!,5\n", r"line 5: close is '#REF!'"),
        (CLEAN + '2024-01-16,1,2,1,"1,5",5\n', r"line 4: close is '1,5'"),
        (CLEAN + "2024-01-16,1,200.5,1300,1100,1250,5\n", "line 4: it has more cells"),
        (CLEAN + ROWS * 60 + "2024-01-16,1,200.5,1300,1100,1250,5\n", "line 124: it has more"),
        (CLEAN + "2024-02-30,1,2,1,2,5\n", "line 4: '2024-02-30' is not a date"),
        (CLEAN + ",1,2,1,2,5\n", "line 4: an empty cell is not a date"),
        (CLEAN + '2024-01-16,"1,2,1,2,5\n', "never closed"),
        ("open,high,low,close\n1,2,1,2\n", "no column of dates"),
        ("date,bid,ask\n2024-01-12,1,2\n", r"no close among .*\(bid, ask\)"),
        ("date,close,close\n2024-01-12,1,2\n", "2 columns named 'close'"),
        ("2024-01-12,1,2\n2024-01-15,1,2\n", "no header"),
    ],
    ids=lambda value: value[-20:],
)
def test_bad_file_names_its_cause(load, text, message):
    with pytest.raises(DataError, match=rf"X\.csv.*{message}"):
        load(text)


def test_columns_setting(load):
    text = "when,bid,ask\n2024-01-12,1,2\n"
    assert load(text, columns={"date": "when", "close": "Ask"}).frame["close"].tolist() == [2]
    assert load(text, columns=["date", "close"]).frame["close"].tolist() == [1]
    with pytest.raises(DataError, match="no column 'mid'; it has when, bid, ask"):
        load(text, columns={"close": "mid"})


def test_headerless_columns_in_another_order_are_noticed(load):
    text = "1704067200,10,9,12,11,5\n1704070800,11,10,13,12,5\n"
    with pytest.raises(DataError, match="another order"):
        load(text)
    bars = load(text, columns=["date", "open", "low", "high", "close", "volume"])
    assert bars.frame.values[0].tolist() == [10, 12, 9, 11, 5]


def test_headerless_candles_with_the_low_first(load):
    bars = load("1704067200,9,12,10,11,5\n1704070800,10,13,11,10.5,5\n")
    assert bars.frame.values.tolist() == [[10, 12, 9, 11, 5], [11, 13, 10, 10.5, 5]]


def test_headerless_adjusted_close_is_not_volume(load):
    bars = load("2024-01-12,10,12,9,10,5,700\n2024-01-15,10,12,9,12,6,900\n")
    assert bars.frame[["close", "volume"]].values.tolist() == [[10, 700], [12, 900]]


@given(st.data())
def test_damaged_text_gives_bars_or_a_message(tmp_path_factory, data):
    text = data.draw(st.sampled_from(sorted(SAVED.values())))
    for _ in range(3):
        at, cut = data.draw(st.integers(0, len(text))), data.draw(st.integers(0, 12))
        text = text[:at] + data.draw(st.text(',;"\n-.:/ 019eZ', max_size=3)) + text[at + cut :]
    try:
        frame = load_text(tmp_path_factory.getbasetemp(), text).frame
    except DataError:
        return
    assert frame.index.is_unique and frame.index.is_monotonic_increasing
    assert ((frame.low > 0) & (frame.low <= frame.close) & (frame.close <= frame.high)).all()


@pytest.mark.parametrize(
    "rows",
    [
        "[[1709596800000, 51, 49, 53, 48, 4], [1709510400000, 50, 51, 51, 50, 3]]",
        '[["1709510400", "50", "51", "52", "49", "3", "151"], ["1709596800", 51, 49, 53, 48, 4,9]]',
    ],
)
def test_rows_of_open_close_high_low_keep_their_close(load, rows):
    first = load(rows, name="X.json").frame.iloc[0]
    assert first[["open", "close", "volume"]].tolist() == [50, 51, 3]


def test_rows_that_fit_two_orders_are_refused(load):
    with pytest.raises(DataError, match="several orders"):
        load("[[1709510400000, 50, 51, 51, 50, 3]]", name="X.json")


def test_the_names_of_the_bse_and_of_yahoo_japan(load):
    bse = (
        "Date,Open Price,Close Price,WAP,No.of Shares,No. of Trades\n4-March-2024,9,10,9.5,700,8\n"
    )
    assert load(bse).frame["volume"].tolist() == [700]
    japan = "日付,終値,出来高,調整後終値*\n2024/3/4,100,7,50\n2024/3/5,50,7,50\n"
    assert load(japan).frame["split"].tolist() == [1, 2]


@pytest.mark.parametrize(
    ("zone", "utc"), [("US/Eastern", "14:30"), ("Asia/Hong_Kong", "01:30"), ("Mars/Base", None)]
)
def test_stamps_that_name_their_zone(load, zone, utc):
    text = f"date,close\n20240304 09:30:00 {zone},1\n20240304  09:31:00 {zone},2\n"
    if utc:
        assert load(text).frame.index[0] == pd.Timestamp(f"2024-03-04 {utc}Z")
    else:
        with pytest.raises(DataError, match="no known time zone"):
            load(text)


def days(count):
    return [
        f"{day:%Y-%m-%d},1.5,2.5,1.25,2,{n}"
        for n, day in enumerate(pd.date_range("2024", periods=count), 1)
    ]


@given(st.sets(st.integers(0, 149), max_size=5), st.sampled_from(["\n", "\r\n", "\r"]))
def test_short_rows_keep_their_places(tmp_path_factory, short, ending):
    rows = [row.rpartition(",")[0] if n in short else row for n, row in enumerate(days(150))]
    bars = load_text(tmp_path_factory.mktemp("short"), ending.join([HEADER.strip(), *rows]))
    assert bars.frame["volume"].tolist() == [0 if n in short else n + 1 for n in range(150)]


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2025-01-01,1,2,1,2,5,note,9", "line 132: it has more cells"),
        ('2025-01-01,1,2,1,2,5,"note', "line 132: a quote is never closed"),
        ('2025-01-01,"1,2,1,2,5,note', "line 132: a quote is never closed"),
        ("2025-01-01,1,2,x,2", "line 132: low is 'x'"),
    ],
)
def test_a_late_flaw_is_named_by_its_line(load, row, message):
    rows = days(150)
    with pytest.raises(DataError, match=message):
        load("\n".join([HEADER.strip() + ",remark", *rows[:130], row, *rows[130:]]))


def test_the_date_format_holds_where_every_row_is_short(load):
    rows = "".join(f"2020-01-{month:02},10{month}.5\n" for month in (1, 2, 3))
    bars = load("date,close,note\n" + rows, date_format="%Y-%d-%m")
    assert bars.index.strftime("%b %d").tolist() == ["Jan 01", "Feb 01", "Mar 01"]


@pytest.mark.parametrize("cell", ["0x1F", "0X1f"])
def test_a_hexadecimal_cell_is_no_number(load, cell):
    with pytest.raises(DataError, match=f"line 3: volume is '{cell}'"):
        load(CLEAN.replace("2500000", cell))


def test_a_signal_that_is_only_noted_does_not_fail_the_read(load):
    """As a paper account notes SIGTERM, to stop once its bar is done."""
    minutes = pd.date_range("2024", periods=100_000, freq="min")
    text = HEADER + "".join(minutes.astype(str) + ",1.5,2.5,1,2,100\n") + "2025-01-01 00:00,2,2,2,2"
    noted, is_read = [], threading.Event()

    def interrupt():
        for _ in range(30):
            if not is_read.wait(0.005):
                os.kill(os.getpid(), signal.SIGTERM)

    before = signal.signal(signal.SIGTERM, lambda *given: noted.append(given))
    (sender := threading.Thread(target=interrupt)).start()
    try:
        assert len(load(text)) == 100_001
    finally:
        is_read.set()
        sender.join()
        signal.signal(signal.SIGTERM, before)
    assert noted
