"""foretrade backtest"""

import typer

from foretrade.engine.cli import options as o
from foretrade.engine.cli.startup import importing, skip_last_collection
from foretrade.engine.cli.terminal import start_logging, working


def command(
    names: o.Names = None,
    config: o.Config = o.CONFIG,
    out: o.Out = o.OUT,
    json: o.Json = False,
    assignments: o.Set = None,
    data: o.Data = None,
    exchange: o.Exchange = None,
    symbols: o.Symbol = None,
    timeframe: o.Timeframe = None,
    jobs: o.Jobs = None,
    no_cache: o.NoCache = False,
    verbose: o.Verbose = False,
    quiet: o.Quiet = False,
) -> None:
    """Run strategies on history, beside a benchmark."""
    with importing():
        from loguru import logger

        from foretrade.engine.backtesting.runner import Runner
        from foretrade.engine.config.project import Project
        from foretrade.engine.config.user_code import UserCode
        from foretrade.engine.results.files import check_folder, to_json

    start_logging(verbose, quiet)
    project = Project.load(config)
    overrides = o.overrides_from(assignments, data, exchange, symbols, timeframe)
    chosen = project.select(names)
    summaries, explanations, codes = {}, {}, []

    with working(quiet) as progress:
        runner = Runner(jobs=jobs, cache=not no_cache, progress=progress)

        def run(name: str) -> None:
            plan = project.plan(name, overrides)
            check_folder(out / name)
            logger.debug("{}: running", name)
            result = runner.run(plan)
            codes.append(UserCode.of(plan.entry, plan.folder))
            result.save(out / name)
            logger.debug("{}: wrote {}", name, out / name)
            summaries[name], explanations[name] = result.summary, result.explanation

        succeeded = o.for_each(chosen, run)

    if succeeded and all(code.is_empty for code in codes):
        skip_last_collection()
    if summaries and json:
        print(to_json(summaries))
    elif summaries:
        from foretrade.engine.cli.layout import say
        from foretrade.engine.cli.summary_table import print_summaries

        print_summaries(list(summaries.values()), explanations, in_full=verbose)
        only, *others = summaries
        say()
        say(f"Report{'s' * bool(others)}: {out / ('NAME' if others else only) / 'report.html'}")
    if not succeeded:
        raise typer.Exit(2)
