"""An untaxed run's gains, against those of a tax book that is told every event."""

import backtrader as bt
import numpy as np
import pytest

from foretrade.engine import backtest
from foretrade.engine.results import gains
from support import random_walk


class AtRandom(bt.Strategy):
    params = {"seed": 0}

    def start(self):
        self.rng = np.random.default_rng(self.p.seed)

    def next(self):
        for data in self.datas:
            for _ in range(self.rng.integers(3)):
                target = self.rng.choice([0, 0, 0, 7, 7, 30, -11])
                self.order_target_size(data, target=float(target))


def prices(seed):
    frame = random_walk(150, seed)
    frame = [frame, frame.round(2), frame.astype("float32").astype(float)][seed % 3]
    split = np.where(np.arange(150) == 40 + seed, 1.5, 1.0)
    frame[["open", "high", "low", "close"]] /= split.cumprod()[:, None]
    return frame.assign(dividend=0.25 * (np.arange(150) % 17 == 5), split=split)[: 150 - 9 * seed]


@pytest.mark.parametrize("kind", ["raw", "adjusted"])
@pytest.mark.parametrize("seed", range(3))
def test_they_are_the_tax_books(seed, kind, monkeypatch):
    monkeypatch.setattr(gains, "_EVENTS_AT_ONCE", 50)
    data = {f"S{n}": prices(n) for n in range(4)}
    entry = {"class": AtRandom, "params": {"seed": seed}, "data": {"prices": kind}}
    result = backtest(entry, data, broker={"commission": 0.0013, "short": True})
    found = result.gains.assign(time=result.gains["time"].array.asi8).itertuples(index=False)
    booked = result.simulation.statement._broker.taxes.book().disposals()
    assert len(booked) > 100
    for row, one in zip(found, booked, strict=True):
        assert (row[:2], row[7:]) == (one[:2], one[7:])
        assert row[2:7] == pytest.approx(list(map(float, one[2:7])), abs=1e-9)
