"""foretrade close, pause and resume"""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from foretrade.engine.cli.paper import OUT, Out
from foretrade.engine.cli.status import select_accounts
from foretrade.engine.cli.terminal import printable
from foretrade.feeds.errors import UserError

_LONGEST_WAIT = 3.0

Name = Annotated[str, Argument(metavar="NAME", help="A paper account.")]
Symbols = Annotated[
    list[str] | None, Argument(metavar="[SYMBOL]...", help="All by default.", show_default=False)
]
Config = Annotated[Path | None, Option("--config", "-c", hidden=True)]
"""Taken so that the options of `paper` and `status` can be repeated. It is not needed."""


def close(name: Name, symbols: Symbols = None, config: Config = None, out: Out = OUT) -> None:
    """Close a paper account's positions, and cancel their orders."""
    _send(out, name, "close", symbols or ())


def pause(name: Name, config: Config = None, out: Out = OUT) -> None:
    """Stop a paper account's new entries. Its exits go on."""
    _send(out, name, "pause")


def resume(name: Name, config: Config = None, out: Out = OUT) -> None:
    """Allow a paper account's entries again."""
    _send(out, name, "resume")


def _send(out: Path, name: str, kind: str, symbols: Sequence[str] = ()) -> None:
    import time

    from foretrade.engine.paper.commands import submit
    from foretrade.engine.paper.status import halt_advice, read_status
    from foretrade.engine.reports.words import paper_command

    select_accounts([name], None, out)
    status = read_status(folder := out / name)
    for symbol in symbols:
        if symbol not in status["symbols"]:
            known = ", ".join(status["symbols"][:20])
            raise UserError(f"the account `{name}` has no symbol {symbol}; it has {known}")
    command, is_running = submit(folder, kind, symbols), status["state"] == "running"
    path, deadline = folder / command.name, time.monotonic() + _LONGEST_WAIT * is_running
    while path.exists() and time.monotonic() < deadline:
        time.sleep(0.05)
    if not path.exists():
        outcome = "applied"
    elif is_running:
        outcome = "queued: it takes effect before the next bar that opens"
    else:
        outcome = f"queued: it takes effect when `{paper_command(status)}` next runs"
    print(printable(f"{name}: `{command}` is {outcome}."))
    if kind == "resume" and (advice := halt_advice(read_status(folder))):
        print(printable(f"{name}: {advice}."))
