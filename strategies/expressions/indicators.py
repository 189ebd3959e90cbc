"""TA-Lib's indicators as entries of the catalogue."""

from __future__ import annotations

from functools import cache, partial

import numpy as np
import talib
from talib import abstract

from foretrade.strategies.expressions.functions import over_known, talib_stream
from foretrade.strategies.expressions.nodes import Function, Values

NAMES = frozenset(name.lower() for name in talib.get_functions())
# These compare two series of the user's choice; TA-Lib's default of high and low is no use.
PAIRS = {"add", "sub", "mult", "div", "beta", "correl"}
SUMMARIES = {
    "beta": "The beta of `b` against the market `a`. Both are prices; see `ols` for returns."
}
_describer = abstract.Function  # type: ignore[attr-defined]


@cache
def indicator(name: str) -> Function:
    """One indicator, described on first use."""
    info = _describer(name).info
    inputs: list[str] = []
    for columns in info["input_names"].values():
        inputs += [columns] if isinstance(columns, str) else columns
    pointwise = info["group"] == "Math Transform"
    outputs = tuple(_short(name, output) for output in info["output_names"])
    compute = over_known(partial(_compute, name))
    # On Apple Silicon, the stream of a transcendental function differs in its last bits.
    is_exact = not any("transcendental" in flag for flag in info["function_flags"] or ())
    return Function(
        name,
        info["group"],
        SUMMARIES.get(name, info["display_name"] + "."),
        (lambda x: compute(np.atleast_1d(x)).reshape(np.shape(x))) if pointwise else compute,
        ("x",) if pointwise else ("a", "b") if name in PAIRS else tuple(inputs),
        dict(info["parameters"]),
        outputs if len(outputs) > 1 else (),
        pointwise,
        lambda **parameters: _warm_up(name, **parameters) >= 0,
        partial(talib_stream, name) if is_exact and not pointwise else None,
        partial(_warm_up, name),
    )


def _short(name: str, output: str) -> str:
    """`upperband` is `upper`, and `macdsignal` is `signal`."""
    prefix = "macd" if name in ("macdext", "macdfix") else name if len(name) > 2 else ""
    return output.removesuffix("band").removeprefix(prefix) or output


@cache
def _warm_up(name: str, **parameters: float) -> int:
    """Bars before the first value, or -1 for settings out of range."""
    function = _describer(name)
    function.set_parameters(parameters)
    return int(function.lookback)


def _compute(name: str, *inputs: Values, **parameters: float) -> Values | tuple[Values, ...]:
    warm_up = _warm_up(name, **parameters)
    if len(inputs[0]) <= warm_up:
        unknown, outputs = np.full(len(inputs[0]), np.nan), indicator(name).outputs
        return (unknown,) * len(outputs) if outputs else unknown

    def tidy(result: np.ndarray) -> Values:
        # Whole-number outputs hold 0 while they warm up, which would pass for a value.
        result = result.astype(float, copy=False)
        result[:warm_up] = np.nan
        return result

    results = getattr(talib, name.upper())(*inputs, **parameters)
    return tuple(map(tidy, results)) if isinstance(results, tuple) else tidy(results)
