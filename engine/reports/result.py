"""A result with its page: to show, or to save beside its tables."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from foretrade.engine.core.collector import collector_slowed
from foretrade.engine.results.result import Result

# The views are imported on first use: a run that is only asked for its figures needs none.
if TYPE_CHECKING:
    from foretrade.engine.reports.details import Details
    from foretrade.engine.reports.folder import Json, RunFiles
    from foretrade.engine.reports.page import Page
    from foretrade.engine.results.files import Content


class ReportedResult(Result):
    """What `backtest` returns."""

    def save(self, folder: str | Path) -> None:
        """Write the run's files into `folder`, unless it holds what is not a backtest's."""
        from foretrade.engine.results.files import check_folder

        check_folder(Path(folder))
        save_run(self, Path(folder))

    def report(self) -> "Page":
        """The page of report.html, to show in a notebook or to `save` as a file."""
        from foretrade.engine.reports.run_page import run_page

        return run_page(run_of(self))

    def _repr_html_(self) -> str:
        from foretrade.engine.reports.notebook import run_card

        return run_card(run_of(self))


def run_of(result: Result, details: "Details | None" = None) -> "RunFiles":
    """The result as its files give it back."""
    from foretrade.engine.reports.digest import digest
    from foretrade.engine.reports.folder import RunFiles
    from foretrade.engine.results.files import FORMAT, jsonable

    summary = {"format": FORMAT, **result.summary, "run": result.record}
    return RunFiles(jsonable(summary), jsonable(result.explanation), digest(result, details))


@collector_slowed()
def save_run(result: Result, folder: Path, status: "Json | None" = None) -> None:
    """Replace the run in `folder`. `status` is a paper account's, for its report."""
    from foretrade.engine.results.files import write_files

    write_files(folder, _files(result, status))


def _files(result: Result, status: "Json | None") -> "dict[str, Content]":
    from foretrade.engine.reports.details import Details, file_of
    from foretrade.engine.reports.digest import left_out
    from foretrade.engine.reports.run_page import run_page
    from foretrade.engine.results.files import DETAILS, TABLES, to_json

    details = Details(result)
    run = run_of(result, details)
    # The dashboard reads a paper account's details from its journal.
    rest = [] if status else left_out(run.digest)
    return {
        "summary.json": to_json(run.summary) + "\n",
        "explain.json": to_json(run.explanation) + "\n",
        **{file_of(n): partial(details.write, n) if n in rest else None for n in DETAILS},
        # The rest is built after the details have come and gone.
        "report.json": lambda path: path.write_text(json.dumps(run.digest, separators=(",", ":"))),
        "report.html": lambda path: run_page(run, status).write(path),
        **{f"{name}.csv": partial(_write_table, result, name) for name in TABLES},
    }


def _write_table(result: Result, name: str, path: Path) -> None:
    from foretrade.engine.results.csv_files import write_csv

    write_csv(getattr(result, name), path)
