"""foretrade check"""

from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from foretrade.engine.cli import options as o
from foretrade.engine.cli.check_live import check_live
from foretrade.engine.cli.startup import importing
from foretrade.engine.cli.terminal import printable, start_logging, working
from foretrade.feeds.errors import UserError

if TYPE_CHECKING:
    from foretrade.engine.audit.verdict import Verdict
    from foretrade.engine.backtesting.runner import Runner
    from foretrade.engine.config.project import Plan

Points = Annotated[
    int | None,
    typer.Option(
        "--points", min=1, max=100_000, metavar="N", help="Test for look-ahead at N points."
    ),
]
Live = Annotated[
    bool,
    typer.Option(
        "--live", help="Test the data source instead: history, live bars, order book and fees."
    ),
]
UNSEEN = (
    "The audit cannot see look-ahead that is already in the data, in the choice of symbols, or in "
    "settings that were tuned on these dates."
)


def command(
    names: o.Names = None,
    config: o.Config = o.CONFIG,
    json: o.Json = False,
    assignments: o.Set = None,
    data: o.Data = None,
    exchange: o.Exchange = None,
    symbols: o.Symbol = None,
    timeframe: o.Timeframe = None,
    points: Points = None,
    live: Live = False,
    jobs: o.Jobs = None,
    quiet: o.Quiet = False,
) -> None:
    """Find mistakes in the settings, and audit strategies for look-ahead.

    With no NAME, nothing is downloaded, and only your own classes and entries with a suspect
    column are audited. Exits with 1 on a finding, and with 2 on a mistake.
    """
    with importing():
        from foretrade.engine.backtesting.runner import Runner
        from foretrade.engine.config.project import Project
        from foretrade.engine.results.files import to_json

    start_logging(False, quiet)
    project = Project.load(config)
    overrides = o.overrides_from(assignments, data, exchange, symbols, timeframe)
    if live:
        raise typer.Exit(check_live(project, names, overrides, json))
    runner, studies = Runner(jobs, cache=False), project.studies
    results: dict[str, dict[str, Any]] = {}

    def check(name: str) -> None:
        verdict = None
        try:
            with working(quiet) as runner.progress:
                if name in studies:
                    from foretrade.engine.studies.design import Design

                    Design.named(project, name, overrides).check_all(partial(_local_bars, runner))
                else:
                    verdict = _check(project.plan(name, overrides), runner, bool(names), points)
        except UserError as error:
            results[name] = {"status": "error", "error": printable(error)}
            raise
        results[name] = verdict.plain() if verdict else {"status": "settings ok"}
        if not json:
            print(printable(f"{name}: {_worded(verdict)}"), flush=True)

    project.select([name for name in names or () if name not in studies])
    succeeded = o.for_each(dict.fromkeys(names or [*project.names, *studies]), check)
    statuses = {result["status"] for result in results.values()}
    if json:
        print(to_json(results))
    else:
        if "passed" in statuses:
            print(UNSEEN)
        if not names and "settings ok" in statuses:
            print("`foretrade check NAME` also audits a strategy for look-ahead.")
    raise typer.Exit(2 if not succeeded else int("failed" in statuses))


def _is_local(source: Any) -> bool:
    return source.source in (None, "file", "sample")


def _local_bars(runner: "Runner", plan: "Plan") -> Any:
    return runner.bars(plan) if _is_local(plan.entry.data) else None


def _check(plan: "Plan", runner: "Runner", is_named: bool, points: int | None) -> "Verdict | None":
    from foretrade.engine.audit.auditor import audit, could_leak
    from foretrade.engine.backtesting.runner import check_plan
    from foretrade.feeds.config import DataConfig
    from foretrade.feeds.load import load_bars

    check_plan(plan, runner.bars(plan) if is_named else _local_bars(runner, plan))
    if isinstance(held := plan.entry.benchmark, DataConfig) and (is_named or _is_local(held)):
        load_bars(held, plan.folder)
    sources = plan.entry.data, *plan.entry.series.values()
    if is_named or (all(map(_is_local, sources)) and could_leak(plan, runner)):
        return audit(plan, runner, points)
    return None


def _worded(verdict: "Verdict | None") -> str:
    if verdict is None:
        return "settings ok"
    points = f"{verdict.points} point{'s' * (verdict.points != 1)}"
    head = "FAILED" if verdict.findings else f"no look-ahead found at {points}"
    lines = [head, *map(str, verdict.findings), *(f"Note: {note}" for note in verdict.notes)]
    return "\n".join(lines).replace("\n", "\n  ")
