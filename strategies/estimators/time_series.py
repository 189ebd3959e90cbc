"""ARIMA and GARCH of the log of the first feature, a price. Their libraries fit them."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from scipy.signal import lfilter

from foretrade.strategies.estimators.history import Floats, HistoryModel, require


def _log_returns(history: Floats) -> Floats:
    if (history[:, 0] <= 0).any():
        raise ValueError("its first feature must be a price above zero")
    return np.diff(np.log(history[:, 0]))


class ARIMA(HistoryModel):
    """ARIMA(p, 1, q) with drift. Between fits it reads each new bar with the same coefficients."""

    def __init__(self, p: int = 1, q: int = 1) -> None:
        self.p, self.q = p, q

    def check(self) -> None:
        require("statsmodels", "arima")

    def fit(self, history: Floats) -> Self:
        from statsmodels.tsa.arima.model import ARIMA

        returns = _log_returns(history)
        # The optimiser's tolerances suit values of about 1.
        self.scale_ = float(returns.std())
        if self.scale_ > 0:
            model = ARIMA(returns / self.scale_, order=(self.p, 0, self.q), trend="c")
            self.params_ = model.fit(return_params=True)
        return self

    def forecast_each(self, history: Floats, first: int, horizon: int) -> Floats:
        from statsmodels.tsa.arima.model import ARIMA

        if not self.scale_ > 0:
            return np.zeros(len(history) - first)
        model = ARIMA(_log_returns(history) / self.scale_, order=(self.p, 0, self.q), trend="c")
        # Column t is the state of the return after bar t, given the bars up to t.
        states = model.filter(self.params_, return_ssm=True).predicted_state[:, first:]
        loading, summed = model.ssm["design"][0], 0.0
        for _ in range(horizon):
            summed, loading = summed + loading, loading @ model.ssm["transition"]
        expected = horizon * self.params_[0] + sum(map(np.multiply, np.ravel(summed), states))
        return np.expm1(self.scale_ * expected)


class GARCH(HistoryModel):
    """GARCH(1, 1) of returns with a mean of zero. It forecasts their volatility, for one bar."""

    targets: ClassVar[tuple[str, ...]] = ("volatility",)

    def __init__(self, asymmetric: bool = False, distribution: str = "normal") -> None:
        self.asymmetric, self.distribution = asymmetric, distribution

    def check(self) -> None:
        require("arch", "garch")

    def fit(self, history: Floats) -> Self:
        from arch import arch_model

        returns = _log_returns(history)
        self.scale_ = float(np.sqrt((returns**2).mean()))
        if self.scale_ > 0:
            options: Any = {"o": int(self.asymmetric), "dist": self.distribution, "rescale": False}
            found = arch_model(returns / self.scale_, mean="zero", **options).fit(disp="off")
            names = ("omega", "alpha[1]", "gamma[1]", "beta[1]")
            self.params_ = [float(found.params.get(name, 0)) for name in names]
            self.first_variance_ = float(found.conditional_volatility[0]) ** 2
        return self

    def forecast_each(self, history: Floats, first: int, horizon: int) -> Floats:
        """arch's own forecasts bound the variance by that of the whole sample, later bars too."""
        if not self.scale_ > 0:
            return np.zeros(len(history) - first)
        (omega, alpha, gamma, beta), returns = self.params_, _log_returns(history) / self.scale_
        shocks = omega + (alpha + gamma * (returns < 0)) * returns**2
        variance = lfilter([1], [1, -beta], np.append(self.first_variance_, shocks))[first:]
        total = 0.0
        for _ in range(horizon):
            total, variance = total + variance, omega + (alpha + gamma / 2 + beta) * variance
        return self.scale_ * np.sqrt(total / horizon)
