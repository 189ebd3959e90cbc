"""Imports point one way, and the heavy libraries load only where they are needed."""

import ast
import shutil
import subprocess
import sys

import pytest

from support import ROOT

FORBIDDEN = {"feeds": ("engine", "strategies"), "strategies": ("engine",)}


def imported_by(source):
    """Every dotted name that the source imports, or holds as text for a lazy import."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{'.' * node.level}{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Constant) and str(node.value).startswith("foretrade."):
            yield node.value


def wrong_imports(package, source):
    prefixes = [f"{root}{name}" for name in FORBIDDEN[package] for root in ("foretrade.", "")]
    return [name for name in imported_by(source) if name.startswith((".", *prefixes))]


@pytest.mark.parametrize("package", FORBIDDEN)
def test_imports_point_from_engine_to_strategies_to_feeds(package):
    files = list((ROOT / package).rglob("*.py"))
    assert files
    found = {file: wrong_imports(package, file.read_text(encoding="utf-8")) for file in files}
    assert {file: names for file, names in found.items() if names} == {}


@pytest.mark.parametrize(
    "source",
    [
        "import foretrade.engine.loop",
        "from foretrade import engine",
        "def late():\n    from foretrade.strategies.hold import BuyAndHold",
        "from ..engine import Cerebro",
        "import_module('foretrade.engine')",
    ],
)
def test_each_way_of_importing_backwards_is_noticed(source):
    assert wrong_imports("feeds", source)


def modules_after(arguments, folder):
    script = (
        "import sys\nfrom foretrade.engine.cli import main\n"
        f"try: main({arguments!r})\n"
        "except SystemExit as stop: assert not stop.code\n"
        "print(*sys.modules)"
    )
    run = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return set(run.stdout.splitlines()[-1].split())


def test_help_imports_no_numerical_library(tmp_path):
    assert not modules_after(["--help"], tmp_path) & {"numpy", "pandas", "backtrader", "pydantic"}


def test_status_imports_no_numerical_library(tmp_path):
    shutil.copytree(ROOT / "tests/fixtures/format_1/accounts/adjusted/runs", tmp_path / "runs")
    assert not modules_after(["status"], tmp_path) & {"numpy", "pandas", "backtrader"}


def test_a_rule_backtest_imports_no_learning_or_network_library(tmp_path):
    (tmp_path / "strategies.yaml").write_text(
        "strategies:\n  a: {data: {sample: AAPL}, rules: {enter: close > sma(9)}}"
    )
    loaded = modules_after(["backtest"], tmp_path)
    assert "backtrader" in loaded
    assert not loaded & {"sklearn", "scipy", "joblib", "ccxt", "yfinance", "optuna"}


LAYERS = [
    "costs",
    "tax",
    "metrics",
    "core",
    "config",
    "results",
    "compat",
    "reports",
    "backtesting",
    "audit",
    "studies",
    "paper",
    "dashboard",
    "reference",
    "cli",
]


def test_each_package_of_the_engine_imports_only_those_below_it():
    assert set(LAYERS) == {file.parent.name for file in ROOT.glob("engine/*/__init__.py")}
    for place, package in enumerate(LAYERS):
        above = tuple(f"foretrade.engine.{name}." for name in LAYERS[place + 1 :])
        above += ("backtrader",) if package == "core" else ()
        # An __init__ only offers public names, and imports them when they are asked for.
        for file in (ROOT / "engine" / package).rglob("[!_]*.py"):
            names = imported_by(file.read_text(encoding="utf-8"))
            assert [name for name in names if name.startswith(above)] == [], file
