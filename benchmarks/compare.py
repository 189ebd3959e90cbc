"""Time foretrade beside other engines, and print the table of docs/speed.md.

    uv run python benchmarks/compare.py [--rounds N] [GROUP...]

Each measurement is a fresh process, and the best of its rounds counts. A round measures everything
once, so a slow spell of the machine falls on both sides of a ratio. A measurement whose timed part
has had six seconds is not repeated. Peers are installed on first use, each in an environment of its
own under ~/.cache/foretrade-peers.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from functools import cache
from pathlib import Path

HERE = Path(__file__).parent.resolve()
PEERS = {
    "backtesting": ("backtesting.py", "backtesting==0.6.6"),
    "bt": ("bt", "bt==1.4.1"),
    "pybroker": ("pybroker, warm", "lib-pybroker==2.0.2"),
    "raptorbt": ("RaptorBT", "raptorbt==1.2.0"),
    "vectorbt": ("vectorbt, warm", "vectorbt==1.2.2"),
}
RIGHT_ANSWERS = {
    "W1": (3929, 993_315.66),
    "W2": (4840, 998_945.55),
    "W3": (672, 998_186.40),
    "W4": (76, 999_899.33),
    "W5": (31_576, 83_686_763.21),  # a portfolio's answer counts fills, not round trips
    "W6": (1_219_401, 102_971_821.63),
}
SAME_WORK = ("default", "class", "two_cores")
LONG_ENOUGH = 6
# Installed programs run from cached bytecode.
ENVIRONMENT = {key: value for key, value in os.environ.items() if key != "PYTHONDONTWRITEBYTECODE"}
TAKEN = defaultdict(list)  # each measurement's figures, a set for each round
TABLES = []  # the table's lines as they stood after each round
SCRATCH = tempfile.TemporaryDirectory()


@cache
def python_of(peer):
    folder = Path.home() / ".cache" / "foretrade-peers" / peer
    python = folder / "bin" / "python"
    if is_new := not python.exists():
        subprocess.run(["uv", "venv", "-q", "-p", sys.executable, folder], check=True)
    install = ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", python]
    subprocess.run([*install, PEERS[peer][1], "pandas"], check=True)
    if is_new and peer == "vectorbt":  # its very first run also fills numba's cache on disk
        process(python, HERE / "workloads" / "peer_vectorbt.py", "W1")
    return python


def process(*command, folder=HERE):
    """The command's last line of output, and the CPU seconds of its whole process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run(command, cwd=folder, env=ENVIRONMENT, capture_output=True, text=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr}")
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return done.stdout.strip().rpartition("\n")[2], seconds


def best(*command, folder=HERE):
    """The lowest of each figure so far. The command runs at most once a round."""
    taken = TAKEN[command, folder]
    # Start-up does not count, or a peer that compiles would get fewer rounds than foretrade.
    spent = sum(one.get("cpu_s", one["process_s"]) for one in taken)
    if len(taken) < len(TABLES) and spent < LONG_ENOUGH:
        line, seconds = process(*command, folder=folder)
        figures = json.loads(line) if line.startswith("{") else {}
        taken.append(figures | {"process_s": seconds})
    numbers = [key for key, value in taken[0].items() if isinstance(value, int | float)]
    return {key: min(figures[key] for figures in taken) for key in numbers}


def script(name, *arguments):
    if name in PEERS:
        return best(python_of(name), HERE / "workloads" / f"peer_{name}.py", *arguments)
    return best(sys.executable, HERE / "workloads" / f"{name}.py", *arguments)


def ours(workload, variant="default"):
    figures = script("ours", workload, variant)
    answer = figures["fills" if workload in ("W5", "W6") else "trades"], figures["final_equity"]
    if variant in SAME_WORK and answer != RIGHT_ANSWERS[workload]:
        sys.exit(f"{workload} {variant} gave {answer}, not {RIGHT_ANSWERS[workload]}")
    return figures


def row(work, own, against, other, unit="s"):
    if unit == "MB":
        figures, ratio = (f"{one:,.0f} MB" for one in (own, other)), f"{own / other:.2f}x as much"
    else:
        figures = (f"{one:.3g} s" for one in (own, other))
        ratio = f"{other / own:.2f}x as fast" if own < other else f"{own / other:.2f}x as long"
    TABLES[-1].append(f"| {work} | {next(figures)} | {against} | {next(figures)} | {ratio} |")


def versus(work, workload, *peers):
    for peer in peers:
        row(work, ours(workload)["cpu_s"], PEERS[peer][0], script(peer, workload)["cpu_s"])


def whole_process(workload):
    peer = script("vectorbt", workload)
    first = peer["process_s"] - peer["cpu_s"]  # a user's process makes only the first call
    row(f"{workload}, whole process", ours(workload)["process_s"], "vectorbt", first)


def w1():
    versus("W1 from YAML", "W1", "backtesting", "vectorbt")
    arrays = script("raptorbt", "W1")["cpu_s"]
    row("W1 from YAML", ours("W1")["cpu_s"], "RaptorBT from arrays", arrays)
    own = ours("W1", "class")["cpu_s"]
    row("W1 as a bt.Strategy", own, "RaptorBT's class", script("raptorbt", "W1", "class")["cpu_s"])
    row("W1 as a bt.Strategy", own, "backtrader", script("plain_backtrader", "W1")["cpu_s"])
    whole_process("W1")
    peak = script("backtesting", "W1")["rss_mb"]
    row("W1, peak memory", ours("W1")["rss_mb"], "backtesting.py", peak, "MB")


def w2():
    versus("W2 from YAML", "W2", "pybroker", "vectorbt")
    peer = script("pybroker", "W2")["cpu_s"]
    row("W2 as a bt.Strategy", ours("W2", "class")["cpu_s"], PEERS["pybroker"][0], peer)


def w3():
    one, two = ours("W3"), ours("W3", "two_cores")
    row("W3", one["cpu_s"], "scikit-learn alone", script("sklearn_alone", "W3")["cpu_s"])
    row("W3 on two cores, by the clock", two["wall_s"], "one core", one["wall_s"])


def w4():
    versus("W4 through `tune`", "W4", "backtesting", "vectorbt")


def sweep():
    one, two = ours("W4", "many"), ours("W4", "many_two_cores")
    row("W4 with 10,000 variants", one["cpu_s"], "100 times W4", 100 * ours("W4")["cpu_s"])
    row("The same on two cores, by the clock", two["wall_s"], "one core", one["wall_s"])


def w5():
    versus("W5 from YAML", "W5", "bt", "vectorbt")


def w6():
    versus("W6 from YAML", "W6", "bt", "vectorbt")
    peak = script("vectorbt", "W6")["rss_mb"]
    row("W6, peak memory", ours("W6")["rss_mb"], "vectorbt", peak, "MB")


def ranker():
    figures = best(sys.executable, HERE / "ranker.py")
    work = "A pooled LightGBM ranker, 500 symbols, 100 features"
    row(work, figures["cpu_s"], "its fits and predictions", figures["model_s"])
    row("The same, peak memory", figures["rss_mb"], "its features", figures["features_mb"], "MB")


@cache
def csv_files(count):
    folder = Path(SCRATCH.name, str(count))
    process(sys.executable, HERE / "workloads" / "files.py", "write", folder, str(count))
    return folder


def files():
    many, few = (script("files", "backtest", csv_files(count)) for count in (3000, 300))
    loop, work = script("files", "read", csv_files(3000)), "A rule on 3,000 CSV files"
    row(f"{work}, whole process", many["process_s"], "`pandas.read_csv`", loop["process_s"])
    row(f"{work}, whole process", many["process_s"], "300 files", few["process_s"])
    row(f"{work}, peak memory", many["rss_mb"], "`pandas.read_csv`", loop["rss_mb"], "MB")


def scaling():
    for work, workload, variant in (
        ("W1 with US fees and tax", "W1", "us"),
        ("W1 with 10 times the bars", "W1", "longer"),
        ("W1 with 9 times the orders", "W1", "busier"),
        ("W2 with 10 times the symbols", "W2", "wider"),
        ("W5 with US fees", "W5", "us_fees"),
        ("W5 with US fees and tax", "W5", "us"),
        ("W5 with US fees, dividends, listings and halts", "W5", "ragged"),
    ):
        row(work, ours(workload, variant)["cpu_s"], workload, ours(workload)["cpu_s"])


def start():
    foretrade, folder = Path(sys.executable).with_name("foretrade"), Path(SCRATCH.name)
    (folder / "strategies.yaml").write_text(
        "strategies:\n  cross:\n    data: {sample: AAPL}\n"
        "    rules: {enter: sma(10) > sma(30), exit: sma(10) < sma(30)}\n"
    )
    pandas = best(sys.executable, "-c", "import pandas")["process_s"]
    for work, command in ("`foretrade --help`", "--help"), ("A rule on 3,270 bars", "backtest"):
        seconds = best(foretrade, command, folder=folder)["process_s"]
        row(f"{work}, whole process", seconds, "`import pandas`", pandas)


GROUPS = {
    one.__name__: one for one in (w1, w2, w3, w4, sweep, w5, w6, ranker, files, scaling, start)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"of {', '.join(GROUPS)}")
    parser.add_argument("--rounds", type=int, default=3)
    options, started = parser.parse_args(), time.monotonic()
    if unknown := [name for name in options.groups if name.lower() not in GROUPS]:
        parser.error(f"there is no group {unknown[0]}; choose from {', '.join(GROUPS)}")
    for number in range(1, options.rounds + 1):
        TABLES.append(["| Work | foretrade | Against | Its figure | Ratio |", "|---" * 5 + "|"])
        for name in options.groups or GROUPS:
            print(f"round {number} of {options.rounds}: {name}", file=sys.stderr)
            GROUPS[name.lower()]()
    print(*TABLES[-1], sep="\n")
    print(f"\n{os.cpu_count()} cores, {time.monotonic() - started:.0f} s in all")
