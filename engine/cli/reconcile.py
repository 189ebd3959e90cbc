"""foretrade reconcile"""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Option

from foretrade.engine.cli import options as o
from foretrade.engine.cli.paper import OUT, Out
from foretrade.engine.cli.startup import importing
from foretrade.engine.cli.status import Names, select_accounts
from foretrade.engine.cli.terminal import printable, start_logging, working

Config = Annotated[
    Path | None,
    Option("--config", "-c", metavar="FILE", help="The strategies file, if it has moved."),
]


def command(
    names: Names = None,
    config: Config = None,
    out: Out = OUT,
    json: o.Json = False,
    jobs: o.Jobs = None,
    no_cache: o.NoCache = False,
    quiet: o.Quiet = False,
) -> None:
    """List how a paper account differs from the backtest of its bars, and what that cost."""
    with importing():
        from foretrade.engine.backtesting.runner import Runner
        from foretrade.engine.paper.reconcile import reconcile
        from foretrade.engine.results.files import to_json

    start_logging(False, quiet)
    found = {}
    with working(quiet) as progress:
        runner = Runner(jobs=jobs, cache=not no_cache, progress=progress)

        def compare(name: str) -> None:
            found[name] = reconcile(out / name, runner, config)

        succeeded = o.for_each(select_accounts(names, config, out), compare)
    if found and json:
        print(to_json(found))
    else:
        for one in found.values():
            _print(one)
    if not succeeded:
        raise typer.Exit(2)


def _print(found: Mapping[str, Any]) -> None:
    from foretrade.engine.cli.layout import cells, new_table, show

    name, differences = found["name"], found["differences"]
    lines = [f"{name}: {note}" for note in found["notes"]]
    for one in found["periods"] if len(found["periods"]) > 1 else ():
        lines.append(
            f"{name}: {one['start'][:16]} to {one['end'][:16]}: {one['differences']:,} of "
            f"{one['orders']:,} orders differ, at a cost of {one['cost']:z,.2f}"
            + (f" ({one['change']})" if one["change"] else "")
        )
    if not differences:
        lines.append(
            f"{name}: no differences. All {found['orders']:,} orders and their fills match the "
            f"backtest; equity {found['paper_equity']:,.2f}."
        )
        print(printable("\n".join(lines)))
        return
    table = new_table("Time", "Order", "Paper", "Backtest", "Cause", "Cost", words=5)
    for one in differences:
        time = one["time"][:19].replace("T", " ").removesuffix(" 00:00:00")
        outcomes = (_outcome(one[side]) for side in ("paper", "backtest"))
        order = f"{one['side']} {one['symbol']}"
        table.add_row(*cells(time, order, *outcomes, one["cause"], f"{one['cost']:z,.2f}"))
    show(table)
    lines += [
        f"\n{name}: {len(differences):,} of {found['orders']:,} orders differ. Equity is "
        f"{found['paper_equity']:,.2f}, and {found['backtest_equity']:,.2f} in the backtest.",
        *(
            f"{total['cost']:>z12,.2f}  {cause} ({total['count']:,}): {total['meaning']}"
            for cause, total in found["causes"].items()
        ),
    ]
    if round(found["other_cost"], 2):
        lines.append(f"{found['other_cost']:>z12,.2f}  dividends, splits, interest and gains tax")
    print(printable("\n".join([*lines, f"{found['cost']:>z12,.2f}  cost in all\n"])))


def _outcome(outcome: Mapping[str, Any] | None) -> str:
    if outcome is None:
        return "no order"
    if outcome["filled"]:
        return f"{outcome['filled']:.8g} at {outcome['price']:.8g}"
    return f"{outcome['quantity']:.8g} {outcome['status']}"
