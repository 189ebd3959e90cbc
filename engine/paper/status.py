"""A look at an account from outside, which needs neither its strategy nor its lock."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from foretrade.engine.paper.commands import queued
from foretrade.engine.paper.store import JOURNAL, LOCK, reading
from foretrade.engine.reports.words import paper_command

_SHOWN = (
    *("updated", "last_bar", "bars", "starting_cash", "cash", "equity", "tax_owed", "orders"),
    *("fills", "positions", "open_orders", "recent_fills", "forecasts", "halted", "notes"),
)


def find_accounts(out: Path) -> list[Path]:
    """The folders in `out` that hold a paper account."""
    return sorted(path.parent for path in out.glob(f"*/{JOURNAL}"))


def read_status(folder: str | Path) -> dict[str, Any]:
    """Equity, positions, open orders, the latest forecasts and the feed's health.

    `state` is `running`, `stopped`, `failed` (see `error`), or `interrupted` after a kill.
    """
    folder = Path(folder)
    with reading(folder) as journal:
        status, applied = status_of(journal.meta), journal.meta.get("commands", [])
    status["queued"] = [str(one) for one in queued(folder) if one.name not in applied]
    if status["state"] == "running" and not _is_locked(folder):
        status |= {"state": "interrupted", "feed": None, "feed_error": None}
    return status


def status_of(meta: Mapping[str, Any]) -> dict[str, Any]:
    """What format 1 did not store has a default."""
    account, state, shapes = meta["account"], meta["state"], meta["account"]["streams"]
    numbers = meta["periods"][-1]["streams"] if "periods" in meta else range(len(shapes))
    after_tax = state["equity"] - state.get("deferred_tax", 0.0)
    return {
        "name": account["name"],
        **meta["process"],
        "source": account["source"],
        "fills_from": account["fills"],
        "symbols": [shapes[n]["name"] for n in numbers if shapes[n]["kind"] == "bars"],
        "opened": account["opened"],
        "total_return": after_tax / state.get("stake", state["starting_cash"]) - 1,
        **{key: state[key] for key in _SHOWN},
        "forecasters": state.get("forecasters", {}),
        "scores": state.get("scores", {}),
        "paused": state.get("paused", False),
        "closed_by_hand": state.get("closed_by_hand", []),
        "delisted": state.get("delisted", []),
        "queued": [],
    }


def halt_advice(status: Mapping[str, Any]) -> str | None:
    """Why `resume` leaves a halted account's entries refused, and what lifts the halt."""
    if not (halted := status["halted"]):
        return None
    how = f"raise the limit under `risk`, then run `{paper_command(status)} --accept-change`"
    if "daily_loss" in halted:
        how = f"wait for the next day, or {how}"
    return f"entries are still refused: trading is {halted}. To lift the halt, {how}"


def _is_locked(folder: Path) -> bool:
    """A free lock is held for an instant; a process that is starting waits longer than that."""
    try:
        with FileLock(folder / LOCK, timeout=0):
            return False
    except (Timeout, OSError):  # with no right to write, the journal's word must do
        return True
