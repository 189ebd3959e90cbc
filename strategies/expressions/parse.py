"""From text to nodes. Python's parser reads the text, and only the forms listed here pass."""

from __future__ import annotations

import ast
import math
import re
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, reduce
from typing import Any

import numpy as np

from foretrade.feeds.errors import UserError
from foretrade.feeds.time.timeframe import parse_timeframe
from foretrade.strategies.errors import suggestion
from foretrade.strategies.expressions.catalogue import NAMES, find
from foretrade.strategies.expressions.cross_section import CROSS_SECTIONAL
from foretrade.strategies.expressions.functions import MAX_WINDOW, OPERATORS
from foretrade.strategies.expressions.nodes import Expression, ExpressionError, Function, TextRange

MAX_LENGTH = 4000
MAX_DEPTH = 50
MAX_COLUMNS = 1000
MAX_STEPS = 10_000
MAX_SETTING = 1_000_000

SYMBOLS: dict[type, str] = {
    ast.Add: "+",
    ast.Sub: "-",
    ast.Mult: "*",
    ast.Div: "/",
    ast.Mod: "%",
    ast.Pow: "**",
    ast.Lt: "<",
    ast.LtE: "<=",
    ast.Gt: ">",
    ast.GtE: ">=",
    ast.Eq: "==",
    ast.NotEq: "!=",
    ast.And: "and",
    ast.Or: "or",
}
# `&` and `|` bind tighter than `<`, so taking them would silently change what a rule means.
INSTEAD: dict[type, str] = {ast.BitAnd: "and", ast.BitOr: "or", ast.BitXor: "**", ast.Invert: "not"}
FUTURE = "That would read a later bar, which is look-ahead."
MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
# Reading a name that no series or symbol can have keeps a node on the calendar of the bars.
OWN_CALENDAR = frozenset([""])

Columns = tuple[Expression, ...]


@lru_cache(maxsize=1024)
def parse(source: str, as_feature: bool = False) -> Columns:
    """The columns of an expression: one, or several for `lags` and the like.

    A model cannot learn from an unknown value, so a feature does not wait for a first event.
    """
    if len(source) > MAX_LENGTH:
        raise ExpressionError(f"An expression may have at most {MAX_LENGTH:,} characters.")
    source = " ".join(source.split())
    whole = TextRange(source, 0, len(source))
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source, mode="eval").body
    except SyntaxError as error:
        start = error.offset - 1 if error.offset else len(source)
        message = f"This is not an expression: {error.msg}."
        if re.search(r"\b(AND|OR|NOT)\b|&&|\|\|", source):
            message += " Write `and`, `or` and `not`, in lower case."
        raise ExpressionError(message, TextRange(source, start, start + 1)) from None
    except (ValueError, RecursionError, MemoryError):
        raise ExpressionError("This is not an expression that can be read.", whole) from None
    return _Parser(source, as_feature).read(tree, 0)


def parse_rule(source: str) -> Expression:
    """An expression that must give one value a bar."""
    first, *others = parse(source)
    if others:
        message = f"A rule needs one value a bar, but this gives {len(others) + 1}."
        if first.kind == "output":
            message += f" Choose one: {_listed(first.inputs[0].value.outputs, '.')}."
        raise ExpressionError(message, first.place)
    return first


def no_function(name: str, others: Iterable[str], place: TextRange) -> ExpressionError:
    message = f"There is no function `{name}`.{suggestion(name, [*NAMES, *others])}"
    return ExpressionError(message, place)


def plain_number(node: Expression) -> int | float:
    return float(node.value) if node.value % 1 else int(node.value)


def _listed(names: Sequence[str], prefix: str = "") -> str:
    return ", ".join(f"`{prefix}{name}`" for name in names)


def _number(value: float, place: TextRange) -> Columns:
    if not math.isfinite(value):
        raise ExpressionError("This is not a finite number.", place)
    return (Expression("number", repr(value).removesuffix(".0"), place, np.float64(value)),)


def _name(name: str, place: TextRange, column: str | None = None) -> Columns:
    text = name if name.isidentifier() else f"column({name!r})"
    text += f".{column}" if column else ""
    return (Expression("name", text, place, (name, column), reads=frozenset([name])),)


class _Parser:
    def __init__(self, source: str, as_feature: bool) -> None:
        self.source, self.encoded, self.steps = source, source.encode(), 0
        self.as_feature = as_feature

    def place(self, tree: ast.expr | ast.keyword) -> TextRange:
        start, end = tree.col_offset, tree.end_col_offset or 0
        if not self.source.isascii():
            start, end = (len(self.encoded[:at].decode()) for at in (start, end))
        return TextRange(self.source, start, end)

    def read(self, tree: ast.expr, depth: int) -> Columns:
        place = self.place(tree)
        if depth > MAX_DEPTH:
            raise ExpressionError(f"An expression may nest at most {MAX_DEPTH} deep.", place)

        def read(branch: ast.expr) -> Columns:
            return self.read(branch, depth + 1)

        def operate(symbol: str, a: Columns, b: Columns) -> Columns:
            if symbol in ("/", "%") and a[0].kind != "number" == b[0].kind and not b[0].value:
                raise ExpressionError("This divides by zero.", place)
            window = self.event_window(symbol, a, b, place)
            return window or self.apply(OPERATORS[symbol], [a, b], {}, place)

        def join(symbol: str, parts: Sequence[Columns]) -> Columns:
            if len(parts) > MAX_DEPTH:
                raise ExpressionError(f"At most {MAX_DEPTH} conditions can be chained.", place)
            return reduce(lambda a, b: operate(symbol, a, b), parts)

        match tree:
            case ast.Constant(value=int() | float() as value):
                return _number(float(value) if abs(value) < 1e308 else math.inf, place)
            case ast.Call(func=ast.Name(id=name) as word):
                if self.as_feature and name.lower() == "bars_since":
                    name = "bars_without"
                if (function := find(name)) is None:
                    return self.custom(word, tree, depth + 1)
                return self.call(function, tree, depth + 1)
            case ast.Name(id="true" | "false" as word):
                return _number(float(word == "true"), place)
            case ast.Name(id=name):
                return _name(name, place)
            case ast.Attribute(value=ast.Name(id=name), attr=column):
                return _name(name, place, column)
            case ast.Attribute(value=call, attr=output):
                return self.output(read(call), output, place)
            case ast.Subscript(value=values, slice=index):
                ago = self.setting(index, read(index), "the index", 0)
                if ago > 0:
                    raise ExpressionError(f"{FUTURE} Write [-{ago}] for an earlier one.", place)
                return self.apply(_known("lag"), [read(values)], {"bars": -ago}, place)
            case ast.UnaryOp(op=ast.UAdd(), operand=operand):
                return read(operand)
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                return operate("-", _number(0.0, place), read(operand))
            case ast.UnaryOp(op=ast.Not(), operand=operand):
                return operate("==", read(operand), _number(0.0, place))
            case ast.BinOp(op=op) | ast.UnaryOp(op=op) if type(op) in INSTEAD:
                raise ExpressionError(f"Write `{INSTEAD[type(op)]}` here.", place)
            case ast.BinOp(left=left, op=op, right=right) if type(op) in SYMBOLS:
                return operate(SYMBOLS[type(op)], read(left), read(right))
            case ast.BoolOp(op=logic, values=conditions):
                return join(SYMBOLS[type(logic)], [read(part) for part in conditions])
            case ast.Compare(ops=ops) if all(type(test) in SYMBOLS for test in ops):
                sides = [read(side) for side in [tree.left, *tree.comparators]]
                symbols = [SYMBOLS[type(test)] for test in ops]
                return join("and", list(map(operate, symbols, sides, sides[1:])))
            case ast.IfExp(test=condition, body=a, orelse=b):
                return self.apply(_known("where"), [read(condition), read(a), read(b)], {}, place)
        allowed = "numbers, columns, functions, arithmetic, comparisons, `and`, `or` and `not`"
        raise ExpressionError(f"This is not allowed. An expression is made of {allowed}.", place)

    def event_window(self, symbol: str, a: Columns, b: Columns, place: TextRange) -> Columns | None:
        """`bars_since(c) < 5` asks about five bars, so it has an answer before `c` ever holds."""
        if symbol not in MIRRORED:
            return None
        if a[0].kind == "number":
            symbol, a, b = MIRRORED[symbol], b, a
        counts_bars = ("bars_since", "bars_without")
        if b[0].kind != "number" or any(
            x.kind != "call" or x.value.name not in counts_bars for x in a
        ):
            return None
        bars = math.ceil(b[0].value) if symbol in ("<", ">=") else math.floor(b[0].value) + 1
        if not 1 <= bars <= MAX_WINDOW:
            return None
        conditions = tuple(node.inputs[0] for node in a)
        count = self.apply(_known("count"), [conditions], {"bars": bars}, place)
        test = OPERATORS[">" if "<" in symbol else "=="]
        return self.apply(test, [count, _number(0.0, place)], {}, place)

    def custom(self, word: ast.Name, tree: ast.Call, depth: int) -> Columns:
        """A call of the user's function. Whether there is one shows when names are checked."""
        place, parameters = self.place(word), {}
        if any(
            isinstance(argument, ast.Constant) and isinstance(argument.value, str)
            for argument in tree.args
        ):
            raise no_function(word.id, (), place)
        given = [self.read(argument, depth) for argument in tree.args]
        for keyword in tree.keywords:
            value = self.read(keyword.value, depth)[0]
            if keyword.arg is None or value.kind != "number":
                raise no_function(word.id, (), place)
            parameters[keyword.arg] = plain_number(value)
        if any(columns[1:] for columns in given):
            raise no_function(word.id, (), place)
        inputs = tuple(columns[0] for columns in given)
        texts = [*(x.text for x in inputs), *(f"{k}={v}" for k, v in parameters.items())]
        text = f"{word.id}({', '.join(texts)})"
        return (Expression("custom", text, place, word.id, inputs, parameters, OWN_CALENDAR),)

    def output(self, columns: Columns, output: str, place: TextRange) -> Columns:
        if columns[0].kind == "custom":
            raise no_function(columns[0].value, (), columns[0].place)
        named = {node.text.rpartition(".")[2] for node in columns if node.kind == "output"}
        if not named:
            raise ExpressionError(f"This has one output, so `.{output}` means nothing.", place)
        if output not in named:
            choices = sorted(named)
            message = f"There is no output `{output}`, only {_listed(choices)}."
            raise ExpressionError(message + suggestion(output, choices, 0.5), place)
        return tuple(node for node in columns if node.text.endswith(f".{output}"))

    def call(self, function: Function, tree: ast.Call, depth: int) -> Columns:
        place = self.place(tree)
        usage = f"The form is {function.signature}."
        match function.name, tree.args, tree.keywords:
            case "column", [ast.Constant(value=str(name))], []:
                return _name(name, place)
            case "on", [ast.Constant(value=str()) | ast.Name() as where, inner], []:
                return self.elsewhere(where, self.read(inner, depth), place)
            case "slope_across", [ast.Name(id=name) as curve], []:
                (series,) = _name(name, self.place(curve))
                return (
                    Expression("curve", f"slope_across({name})", place, series, reads=series.reads),
                )
            case "slope_across", [_, _, *_], []:
                columns = [(node,) for part in tree.args for node in self.read(part, depth)]
                return self.apply(function, columns, {}, place)
            case "column" | "on" | "slope_across", _, _:
                raise ExpressionError(usage, place)
        given = [self.read(argument, depth) for argument in tree.args]
        if function in CROSS_SECTIONAL:
            if len(given) not in (1, 2) or tree.keywords:
                raise ExpressionError(usage, place)
            calls = self.apply(function, given, {}, place)
            return tuple(replace(call, kind="across", reads=OWN_CALENDAR) for call in calls)
        if function.name == "beta" and any("returns(" in x[0].text for x in given):
            message = "`beta` takes prices. For returns, write `ols(y, x, bars).beta`."
            raise ExpressionError(message, place)
        count = len(function.inputs)
        if function.has_default_inputs and (not given or given[0][0].kind == "number"):
            inputs, count = [_name(column, place) for column in function.inputs], 0
        else:
            inputs = given[:count]
            numbers = function.has_default_inputs and any(x[0].kind == "number" for x in inputs)
            if len(inputs) < count or numbers:
                raise ExpressionError(f"`{function.name}` needs {count} inputs. {usage}", place)
        if len(given) - count > len(function.parameters):
            raise ExpressionError(f"`{function.name}` has too many arguments. {usage}", place)
        settings = zip(tree.args[count:], given[count:], strict=True)
        written: dict[str, Any] = dict(zip(function.parameters, settings, strict=False))
        for keyword in tree.keywords:
            if keyword.arg not in function.parameters or keyword.arg in written:
                problem = "is given twice" if keyword.arg in written else "is not a setting"
                raise ExpressionError(f"`{keyword.arg}` {problem}. {usage}", self.place(keyword))
            written[str(keyword.arg)] = keyword.value, None
        parameters = dict(function.parameters)
        for name, (branch, value) in written.items():
            label, value = f"`{name}` of `{function.name}`", value or self.read(branch, depth)
            parameters[name] = self.setting(branch, value, label, parameters[name])
        if not _in_range(function, parameters):
            ahead = parameters.get("bars", 0) < 0
            raise ExpressionError(FUTURE if ahead else f"A setting is out of range. {usage}", place)
        if function.name != "lags":
            return self.apply(function, inputs, parameters, place)
        if parameters["count"] * len(inputs[0]) > MAX_COLUMNS:
            raise ExpressionError(f"An expression may give at most {MAX_COLUMNS:,} columns.", place)
        agos = range(int(parameters["count"]))
        lagged = (self.apply(_known("lag"), inputs, {"bars": ago}, place) for ago in agos)
        return tuple(node for columns in lagged for node in columns)

    def setting(self, tree: ast.expr, columns: Columns, label: str, default: float) -> int | float:
        whole, value = isinstance(default, int), columns[0].value
        if columns[0].kind != "number" or (whole and value % 1):
            message = f"A plain {'whole ' * whole}number is needed for {label}."
            if label.endswith(("`max`", "`min`")):
                message += " To compare two values, use `maximum` or `minimum`."
            raise ExpressionError(message, self.place(tree))
        if whole and abs(value) > MAX_SETTING:
            raise ExpressionError(f"The most for {label} is {MAX_SETTING:,}.", self.place(tree))
        return int(value) if whole else float(value)

    def elsewhere(
        self, where: ast.Constant | ast.Name, inner: Columns, place: TextRange
    ) -> Columns:
        base = Expression("series", "", place, reads=OWN_CALENDAR)
        name = where.id if isinstance(where, ast.Name) else str(where.value)
        label = name if name.isidentifier() else repr(name)
        try:
            base = replace(base, kind="timeframe", value=parse_timeframe(name))
        except (UserError, ValueError) as error:
            if re.fullmatch(r"[\d.]+ ?[a-z]+", name):  # no symbol looks like this
                raise ExpressionError(str(error), self.place(where)) from None
            base = replace(base, value=_name(name, self.place(where))[0])
        return tuple(replace(base, text=f"on({label}, {x.text})", inputs=(x,)) for x in inner)

    def apply(
        self,
        function: Function,
        inputs: Sequence[Columns],
        parameters: Mapping[str, int | float],
        place: TextRange,
    ) -> Columns:
        """Apply a function to each column of its inputs; a single column pairs with every other."""
        if function.name == "lag" and parameters["bars"] == 0:
            return inputs[0]
        width = max(map(len, inputs))
        if any(len(columns) not in (1, width) for columns in inputs):
            raise ExpressionError("The parts give different numbers of columns.", place)
        self.steps += width
        if width * len(function.outputs or "1") > MAX_COLUMNS or self.steps > MAX_STEPS:
            limits = f"{MAX_COLUMNS:,} columns and take {MAX_STEPS:,} steps"
            raise ExpressionError(f"An expression may give at most {limits}.", place)
        if function.pointwise and all(columns[0].kind == "number" for columns in inputs):
            with np.errstate(all="ignore"):
                return _number(float(function.compute(*(x[0].value for x in inputs))), place)
        results: list[Expression] = []
        for column in range(width):
            nodes = tuple(columns[column % len(columns)] for columns in inputs)
            text = _text(function, nodes, parameters)
            if len(text) > 10 * MAX_LENGTH:
                raise ExpressionError("This expression is too large when written out.", place)
            reads = frozenset[str]().union(*(node.reads for node in nodes))
            call = Expression("call", text, place, function, nodes, parameters, reads)
            outputs = [
                Expression("output", f"{text}.{name}", place, index, (call,), reads=reads)
                for index, name in enumerate(function.outputs)
            ]
            results += outputs or [call]
        return tuple(results)


def _known(name: str) -> Function:
    function = find(name)
    assert function is not None
    return function


def _in_range(function: Function, parameters: Mapping[str, int | float]) -> bool:
    if function.accepts is not None:
        return function.accepts(**parameters)
    return all(value >= 1 for value in parameters.values())


def _text(function: Function, inputs: Columns, parameters: Mapping[str, int | float]) -> str:
    """The one way to write a call: it names the feature, and tells equal calls from others."""
    if function.name in OPERATORS:
        nested = [node.kind == "call" and node.value.name in OPERATORS for node in inputs]
        a, b = (f"({x.text})" if wrap else x.text for x, wrap in zip(inputs, nested, strict=True))
        return f"{a} {function.name} {b}"
    texts = tuple(node.text for node in inputs)
    if texts == function.inputs and function.has_default_inputs and function.name != "lag":
        texts = ()
    settings = [repr(value).removesuffix(".0") for value in parameters.values()]
    return f"{function.name}({', '.join([*texts, *settings])})"
