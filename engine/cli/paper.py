"""foretrade paper"""

import math
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from foretrade.engine.cli import options as o
from foretrade.engine.cli.startup import importing
from foretrade.engine.cli.terminal import start_logging, working
from foretrade.feeds.errors import UserError

OUT = o.OUT / "paper"
SPEED = 50.0

Out = Annotated[Path, Option("--out", metavar="DIR", help="Each account lives in DIR/NAME.")]
Names = Annotated[list[str], Argument(metavar="NAME...", help="Entries of the file.")]
Replay = Annotated[bool, Option("--replay", help="Play history back in place of live bars.")]
Speed = Annotated[
    str | None, Option(metavar="N", help=f"Replay N bars a second, or `max`; {SPEED:g} by default.")
]
Warmup = Annotated[
    int | None, Option(min=1, metavar="N", help="Bars before a replay begins; half by default.")
]
Bars = Annotated[int | None, Option(min=1, metavar="N", help="Stop after N more bars.")]
Wait = Annotated[
    float | None,
    Option(min=0, max=86_400, metavar="SECONDS", help="How long a bar waits for a late symbol."),
]
Fresh = Annotated[
    bool,
    Option("--fresh", help="Start a new account. The old one is kept in DIR/NAME/earlier."),
]
AcceptChange = Annotated[
    bool,
    Option("--accept-change", help="Apply changed settings, code or symbols from the next bar."),
]
Once = Annotated[bool, Option("--once", help="Catch up, decide and exit, as for cron.")]
Notify = Annotated[
    list[str] | None,
    Option(
        envvar="FORETRADE_NOTIFY",
        metavar="URL",
        help="Send fills, errors and a daily summary to this apprise URL; repeatable.",
    ),
]


def command(
    names: Names,
    config: o.Config = o.CONFIG,
    out: Out = OUT,
    json: o.Json = False,
    assignments: o.Set = None,
    data: o.Data = None,
    exchange: o.Exchange = None,
    symbols: o.Symbol = None,
    timeframe: o.Timeframe = None,
    replay: Replay = False,
    speed: Speed = None,
    warmup: Warmup = None,
    bars: Bars = None,
    wait: Wait = None,
    fresh: Fresh = False,
    accept_change: AcceptChange = False,
    once: Once = False,
    notify: Notify = None,
    jobs: o.Jobs = None,
    no_cache: o.NoCache = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Paper-trade live bars with simulated money. The same command resumes an account."""
    from contextlib import closing, nullcontext, redirect_stdout
    from sys import stderr

    with importing():
        from foretrade.engine.backtesting.runner import Runner
        from foretrade.engine.cli.accounts import live_view
        from foretrade.engine.cli.summary_table import print_summaries
        from foretrade.engine.config.project import Project
        from foretrade.engine.paper.notify import Notifier
        from foretrade.engine.paper.opening import Options
        from foretrade.engine.paper.session import Session
        from foretrade.engine.results.files import to_json

    start_logging(verbose, quiet)
    if not replay and (speed or warmup):
        raise UserError("--speed and --warmup belong to --replay")
    overrides = o.overrides_from(assignments, data, exchange, symbols, timeframe)
    pace = _steps_a_second(speed) if replay else None
    options = Options(config, out, pace, warmup, wait, bars, fresh, accept_change, once)
    opened = True

    with closing(Notifier(notify)) if notify else nullcontext() as notifier:
        session = Session(options, Runner(jobs=jobs, cache=not no_cache), notifier)
        with session.starting(", ".join(names)):
            project = Project.load(config)
            chosen = project.select(names)

        def start(name: str) -> None:
            with session.starting(name):
                session.open(project.plan(name, overrides))

        with redirect_stdout(stderr), session.lasting():
            with working(quiet) as progress, session.reporting(progress):
                opened = o.for_each(chosen, start)
            with live_view(lambda: [one.status for one in session.accounts], not quiet) as redraw:
                session.run(redraw)

    summaries = {name: session.summaries[name] for name in chosen if name in session.summaries}
    if summaries and json:
        print(to_json(summaries))
    elif summaries:
        print_summaries(list(summaries.values()))
    if session.failed or not opened:
        raise typer.Exit(2)


def _steps_a_second(text: str | None) -> float:
    try:
        speed = SPEED if text is None else math.inf if text == "max" else float(text)
    except ValueError:
        speed = math.nan
    if not speed > 0:
        raise UserError(f"--speed is a number of bars a second above 0, or `max`, not {text!r}")
    return speed
