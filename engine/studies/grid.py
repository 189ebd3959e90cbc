"""From a grid of settings to the variants of a strategy."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from random import Random
from typing import Any

import yaml

from foretrade.engine.config.merge import merge
from foretrade.engine.config.nodes import ConfigError, Node, Place
from foretrade.engine.config.overrides import nested
from foretrade.engine.config.project import Plan
from foretrade.engine.config.reader import read_text
from foretrade.engine.config.secrets import hide_in_settings
from foretrade.engine.config.validation import validate
from foretrade.engine.studies.config import Range

Setting = tuple[str, Node]


@dataclass(frozen=True)
class Axis:
    """A dotted key, and the values to try for it."""

    key: str
    values: list[Node] | Range
    place: Place | None = None

    @property
    def size(self) -> float:
        return self.values.size if isinstance(self.values, Range) else len(self.values)

    def setting(self, number: int) -> Setting:
        if isinstance(self.values, Range):
            return self.key, Node(self.values.value(number), self.place)
        return self.key, self.values[number]

    def drawn(self, share: float) -> Setting:
        """The value that lies this share of the way along."""
        if not isinstance(self.values, Range) or self.size < math.inf:
            return self.setting(int(share * self.size))
        value = self.values.low + share * (self.values.high - self.values.low)
        return self.key, Node(round(value) if self.values.is_whole else value, self.place)


@dataclass(frozen=True)
class Grid:
    """Every combination of the axes' values, laid over one strategy."""

    plan: Plan
    axes: tuple[Axis, ...]

    @property
    def size(self) -> float:
        return math.prod(axis.size for axis in self.axes)

    def variants(self) -> Iterator[Variant]:
        values = ([axis.setting(n) for n in range(int(axis.size))] for axis in self.axes)
        return map(self.variant, product(*values))

    def samples(self, count: int = 50) -> Iterator[Variant]:
        """The first variant, and then some from all over the grid."""
        random = Random(0)
        for draw in range(int(min(count, 5 * self.size))):
            yield self.variant([axis.drawn(random.random() if draw else 0) for axis in self.axes])

    @cached_property
    def _seen(self) -> dict[tuple[str, int], tuple[Node, list[tuple[str, Any]]]]:
        return {}

    def _shown(self, setting: Setting) -> list[tuple[str, Any]]:
        key, node = setting
        if (key, id(node)) not in self._seen:
            self._seen[key, id(node)] = node, list(_spread(key, _without_secrets(key, node)))
        return self._seen[key, id(node)][1]

    def variant(self, settings: Sequence[Setting]) -> Variant:
        shown = dict(pair for setting in settings for pair in self._shown(setting))
        ends = [key.rpartition(".")[2] for key in shown]
        words = [
            f"{key if ends.count(end) > 1 or end.isdecimal() else end}={flow_text(shown[key])}"
            for key, end in zip(shown, ends, strict=True)
        ]
        return Variant(" ".join([self.plan.name, *words]), self.plan, tuple(settings), shown)


@dataclass(frozen=True, eq=False)
class Variant:
    label: str
    base: Plan
    layers: tuple[Setting, ...]
    settings: dict[str, Any]

    def plan(self, *first: Node) -> Plan:
        """The strategy under the `first` layers and then under this variant's settings."""
        source, layers = self.base.source, list(first)
        for key, node in self.layers:
            layers.append(_layer(source, key.split("."), node))
            source = merge(source, layers[-1])
        return self.base.changed(*layers) if layers else self.base


def items_of(node: Node) -> list[Node]:
    """A list's nodes. One from Python keeps its items as they are, in `original`."""
    if isinstance(node.original, list):
        return [Node.of(item, node.place) for item in node.original]
    return list(node.value)


def _layer(source: Node, steps: list[str], value: Node) -> Node:
    """A layer that sets one key. A number steps into a list, as in `features.0`."""
    if not steps:
        return value
    step, *rest = steps
    if not isinstance(source.value, list):
        return Node({step: _layer(source.children.get(step, Node(None)), rest, value)}, value.place)
    items = items_of(source)
    if not step.isdecimal() or int(step) >= len(items):
        message = f"`{step}` stands where there is a list: give a number from 0 to {len(items) - 1}"
        raise ConfigError(message, value.place)
    item = items[int(step)]
    if rest and isinstance(item.value, str):
        item = Node({"class": item}, item.place)
    items[int(step)] = merge(item, _layer(item, rest, value)) if rest else value
    return Node(items, source.place)


def _without_secrets(key: str, node: Node) -> Any:
    value = hide_in_settings(_layer(Node(None), key.split("."), node).plain())
    for _ in key.split("."):
        value = next(iter(value.values()), None) if isinstance(value, dict) else value
    return value


def _spread(key: str, value: Any) -> Iterator[tuple[str, Any]]:
    """Settings that vary together, as `params: [{a: 1, b: 2}, ...]`, each under its own key."""
    if isinstance(value, dict) and value:
        for name, part in value.items():
            yield from _spread(f"{key}.{name}", part)
    else:
        yield key, value


def flow_text(value: Any) -> str:
    """A value on one line, as YAML writes it."""
    if isinstance(value, bool | dict | list | None):
        try:
            return yaml.safe_dump([value], default_flow_style=True, width=10**6).strip()[1:-1]
        except yaml.YAMLError:  # an object from Python, such as an estimator
            pass
    return " ".join(str(value).split())


def read_grids(node: Node | None) -> list[tuple[Axis, ...]]:
    """The axes of a grid, or of each in a list of grids."""
    if node is None or node.value is None:
        return [()]
    grids = items_of(node) if isinstance(node.value, list) else [node]
    for grid in node, *grids:
        grid.check()
    if not grids or not all(isinstance(grid.value, dict) for grid in grids):
        raise ConfigError("a grid is a block such as `params.period: [10, 20, 30]`", node.place)
    return [tuple(_axes(grid)) for grid in grids]


def _axes(block: Node, prefix: str = "") -> Iterator[Axis]:
    for name, node in block.children.items():
        key = f"{prefix}{name}"
        nested(key, None, node.place)
        node.check()
        if node.children.keys() & {"low", "high"}:
            yield Axis(key, validate(Range, node), node.place)
        elif node.children:
            yield from _axes(node, f"{key}.")
        elif node.is_blank or (isinstance(node.value, list | dict) and not items_of(node)):
            raise ConfigError(f"`{key}` has no values to try", node.place)
        elif isinstance(node.value, list):
            yield Axis(key, items_of(node), node.place)
        elif isinstance(node.value, range | tuple) or hasattr(node.value, "tolist"):
            yield from _axes(Node({key: _from_python(node.value)}))
        else:
            yield Axis(key, [node], node.place)


def _from_python(values: Any) -> Node:
    if isinstance(values, range) and len(values) > 1 and values.step > 0:
        return Node.of({"low": values[0], "high": values[-1], "step": values.step})
    return Node.of(values.tolist() if hasattr(values, "tolist") else list(values))


def parse_axis(text: str) -> Node:
    """`--vary params.fast=5,10,20` or `params.slow=30:80:5` as a grid."""
    key, _, values = (part.strip() for part in text.partition("="))
    place = Place(f"--vary {key}")
    if not values:
        raise ConfigError("write KEY=A,B,C or KEY=LOW:HIGH:STEP, as in params.n=10:50:5", place)
    parts = values.split(":")
    if 2 <= len(parts) <= 3 and all(part[:1] in tuple("+-.0123456789") for part in parts[:2]):
        names = ("low", "high", "step")
        pairs = [f"{name}: {part}" for name, part in zip(names, parts, strict=False)]
        values = f"{{{', '.join(pairs).replace('step: log', 'log: true')}}}"
    elif not values.startswith("["):
        values = f"[{values}]"
    return Node({key: read_text(values, place.source, numbered=False)}, place)
