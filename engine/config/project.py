"""A strategies file, and the entries in it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from foretrade.engine.config.entry import Entry
from foretrade.engine.config.merge import merge, under_entry
from foretrade.engine.config.nodes import ConfigError, Node, Place
from foretrade.engine.config.reader import read_file
from foretrade.engine.config.validation import suggest, validate
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.methods import METHODS

SECTIONS = ("defaults", "strategies", "studies")
_NAME = re.compile(r"\w([\w .+-]{0,58}[\w+-])?")


@dataclass(frozen=True)
class Plan:
    """A checked entry with its name, and the folder from which its paths start."""

    name: str
    entry: Entry
    folder: Path
    source: Node

    @classmethod
    def of(cls, name: str, source: Node, folder: Path, overrides: Sequence[Node] = ()) -> Plan:
        check_name(name, source.place)
        place = source.place
        for layer in overrides:
            source = under_entry(source, layer) if _changes_form(layer) else merge(source, layer)
        source = replace(source, place=place)
        method = METHODS.get(str(source.children.get("method", Node(None)).value))
        entry = validate(Entry, source, {"params": method.params} if method else None)
        return cls(name, entry, folder, source)

    def changed(self, *overrides: Node) -> Plan:
        """This plan with layers from `overrides.nested` or `Node.of` laid over it."""
        return Plan.of(self.name, self.source, self.folder, overrides)

    def error(self, message: str, *path: str | int) -> ConfigError:
        """An error that points at the line of the setting that `path` leads to."""
        return ConfigError(message, self.source.find(path)[1].place)

    @contextmanager
    def pointing(self) -> Iterator[None]:
        """Give the line to errors of the strategy that name a setting."""
        try:
            yield
        except StrategyError as error:
            if not error.path or self.source.place is None:
                raise
            raise self.error(str(error), *error.path) from error


@dataclass(frozen=True)
class Project:
    """An entry is checked when it is asked for, so a broken one does not stop the others."""

    path: Path
    sections: dict[str, Node]

    @classmethod
    def load(cls, path: str | Path) -> Project:
        path = Path(path).expanduser()
        root = read_file(path)
        _check_block(root, "the file")
        for key, node in root.children.items():
            if key not in SECTIONS:
                advice = suggest(key, SECTIONS)
                if Entry.known_keys() & node.children.keys() and "mean" not in advice:
                    advice = "An entry is indented under `strategies:`."
                raise ConfigError(f"unknown key `{key}`. {advice}", node.place)
            _check_block(node, f"`{key}`")
        project = cls(path, root.children)
        if not project.names:
            raise ConfigError(f"{path} has no entries under `strategies:`")
        return project

    @property
    def folder(self) -> Path:
        return self.path.parent

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    @property
    def studies(self) -> dict[str, Node]:
        return self.sections.get("studies", Node({})).children

    def select(self, names: Sequence[str] | None) -> list[str]:
        """The names that were asked for, once each, or else all."""
        for name in names or ():
            if name not in self._entries:
                advice = suggest(name, self._entries, "strategies")
                if name.endswith((".yaml", ".yml")):
                    advice = f"Name a file with `-c {name}`, or in Python with `config=`."
                raise ConfigError(f"{self.path} has no strategy `{name}`. {advice}")
        return list(dict.fromkeys(names or self._entries))

    def plan(self, name: str, overrides: Sequence[Node] = ()) -> Plan:
        """The entry, over the defaults and under `overrides`."""
        self.select([name])
        node = self._entries[name]
        _check_block(node, "an entry")
        # On macOS and Windows, two such names would share one output folder.
        first = self._first_spellings[name.casefold()]
        if first != name:
            raise ConfigError(f"`{name}` and `{first}` differ only in case; rename one", node.place)
        source = under_entry(self.sections.get("defaults", Node({})), node)
        layers = [self._addressed(layer, name) for layer in overrides]
        return Plan.of(name, replace(source, place=node.place), self.folder, layers)

    @property
    def _entries(self) -> dict[str, Node]:
        return self.sections.get("strategies", Node({})).children

    @cached_property
    def _first_spellings(self) -> dict[str, str]:
        return {name.casefold(): name for name in reversed(self._entries)}

    def _addressed(self, layer: Node, name: str) -> Node:
        """`strategies.NAME.key` is for that entry alone; `defaults.key`, like `key`, is for all."""
        if "strategies" in layer.children:
            entries = layer.children["strategies"]
            _check_block(entries, "`strategies`")
            self.select(list(entries.children))
            layer = entries.children.get(name, Node({}))
        layer = layer.children.get("defaults", layer)
        _check_block(layer, "an entry")
        return layer


def check_name(name: str, place: Place | None = None) -> None:
    """A name becomes a folder, which must lie directly in the output folder."""
    if not _NAME.fullmatch(name):
        raise ConfigError(
            f"`{name[:80]}` cannot name a folder. Use up to 60 letters, digits, spaces and _ - + . "
            "beginning with a letter or digit",
            place,
        )


def _changes_form(layer: Node) -> bool:
    return "class" in layer.children or "method" in layer.children


def _check_block(node: Node, what: str) -> None:
    node.check()
    if node.value is not None and not isinstance(node.value, dict):
        raise ConfigError(f"{what} should be a block of `key: value` pairs", node.place)
