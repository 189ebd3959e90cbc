"""The one place that runs a user's own code: what `file.py:Name` or `package.module:Name` names."""

import importlib.util
import linecache
import os
import random
import sys
import traceback
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from modulefinder import ModuleFinder
from os.path import commonpath
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import backtrader as bt
import numpy as np

from foretrade.engine.config.entry import Entry
from foretrade.engine.config.nodes import Node
from foretrade.engine.config.secrets import hide_in_text
from foretrade.engine.config.validation import suggest
from foretrade.feeds.errors import UserError
from foretrade.strategies import processes
from foretrade.strategies.errors import StrategyError
from foretrade.strategies.expressions.params import as_number
from foretrade.strategies.forecast.spec import read_model, specs_in
from foretrade.strategies.versions import digest

Place = tuple[str | int, ...]


class UserCodeError(UserError):
    """An exception in a user's own code; its cause is the original."""


class UserCode:
    """The files and modules that `references` name, and the surroundings in which they run.

    It is pickled with its sources, so a worker needs no copy of them.
    """

    def __init__(self, references: Iterable[str], folder: Path) -> None:
        self.folder = folder.resolve()
        self._files: dict[str, Path | None] = {}
        """By source, as it is written; None for a module."""
        for source in (reference.rpartition(":")[0] for reference in references):
            file = self.folder / Path(source).expanduser()
            self._files[source] = file.resolve() if source.endswith(".py") else None
        self._scratch: TemporaryDirectory[str] | None = None
        self._reset()

    @classmethod
    def of(cls, entry: Entry, folder: Path) -> "UserCode":
        """All the code that an entry names. Nothing is run yet."""
        blocks = [entry.model, *(one.model for one in entry.forecasters.values())]
        models = [model for model in blocks if model is not None]
        specs = [spec for model in models for spec in specs_in(read_model(model)) if spec.is_users]
        named = [entry.class_, *entry.functions.values(), *(f"{one.module}:" for one in specs)]
        return cls([one for one in named if isinstance(one, str)], folder)

    @property
    def named(self) -> tuple[Any, ...]:
        """The same for two that name the same code."""
        return self.folder, (*self._files.items(),)

    @property
    def is_empty(self) -> bool:
        return not self._files

    def _reset(self) -> None:
        self._loaded: dict[str, ModuleType] = {}
        self._neighbours: dict[str, ModuleType] = {}
        self._chance: tuple[Any, Any] | None = None
        self._is_active = False

    def fresh(self) -> "UserCode":
        """The same code with nothing loaded, so that one run leaves nothing to the next."""
        twin = object.__new__(UserCode)
        vars(twin).update(vars(self))
        twin._reset()
        return twin

    @property
    def _roots(self) -> list[Path]:
        # The project's folder too, for `from strategies.helpers import ...` in strategies/mine.py.
        homes = [file.parent for file in self._files.values() if file]
        return list(dict.fromkeys([*homes, self.folder]))

    @property
    def _own(self) -> set[str]:
        loaded = (vars(module).get("__file__") for module in self._loaded.values())
        return {str(file) for file in (*self._files.values(), *loaded) if file}

    @property
    def files(self) -> list[Path]:
        """The files that are named, and the neighbours that they have imported so far."""
        neighbours = (vars(module).get("__file__") for module in self._neighbours.values())
        names = {*self._own, *neighbours}
        return sorted(Path(name) for name in names if name and name.endswith(".py"))

    @cached_property
    def sources(self) -> dict[Path, bytes]:
        """The files that are named, and every neighbour that they could import."""
        paths = set(filter(None, self._files.values()))
        for source, file in self._files.items():
            finder = ModuleFinder([str(root) for root in self._roots])
            # A file that cannot be read or parsed is reported when it is run.
            with suppress(OSError, SyntaxError, ImportError, ValueError, AttributeError):
                finder.run_script(str(file)) if file else finder.import_hook(source)
            names = (getattr(module, "__file__", None) for module in finder.modules.values())
            paths |= {Path(name) for name in names if name}
        return {path: path.read_bytes() for path in sorted(paths) if path.is_file()}

    @cached_property
    def key(self) -> str:
        """A hash of the sources, and of each installed package that is named."""
        parts = list(self.sources.values())
        for source in (source for source, file in self._files.items() if file is None):
            with suppress(ImportError, ValueError):
                spec = importlib.util.find_spec(source.partition(".")[0])
                folders = map(Path, (spec and spec.submodule_search_locations) or ())
                files = [file for folder in folders for file in sorted(folder.rglob("*.py"))]
                files += [Path(spec.origin)] if spec and spec.has_location and spec.origin else []
                parts += [file.read_bytes() for file in files]
        return digest(*parts)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (*self.named, (*self.sources.items(),))

    def load_all(self) -> None:
        for source in self._files:
            self._module(source, ())

    def _module(self, source: str, path: Place) -> ModuleType:
        if source not in self._loaded:
            importlib.invalidate_caches()
            with self.active():
                file = self._files[source]
                self._loaded[source] = _run_file(file, path) if file else _import(source, path)
        return self._loaded[source]

    def load(self, reference: str, path: Place) -> Any:
        """Each file runs once. `path` leads to the setting that holds the reference."""
        source, _, name = reference.rpartition(":")
        module = self._module(source, path)
        if not hasattr(module, name):
            names = vars(module).items()
            own = [key for key, one in names if getattr(one, "__module__", "") == module.__name__]
            is_class = path[-1:] == ("class",)
            kind, kinds = ("class", "classes") if is_class else ("function", "functions")
            raise StrategyError(
                f"{source} has no {kind} `{name}`. {suggest(name, own, kinds)}", path
            )
        return getattr(module, name)

    def strategy(self, reference: str) -> type[bt.Strategy]:
        found = self.load(reference, ("class",))
        if not isinstance(found, type) or not issubclass(found, bt.Strategy):
            source, _, name = reference.rpartition(":")
            message = f"`{name}` in {source} is not a subclass of backtrader.Strategy"
            raise StrategyError(message, ("class",))
        return found

    @contextmanager
    def active(self, seed: int | None = None) -> Iterator[None]:
        """Where the code may run. Each block carries on from the last.

        The files' neighbours can be imported only here, so two strategies may each have their own
        helpers.py. `random` and `numpy.random` start from seed 0, or anew from `seed`, so a run can
        be repeated. An exception that passed through the user's files becomes a UserCodeError.
        """
        if self._is_active:
            yield
            return
        before, roots = set(sys.modules), self._roots
        sys.path[:0] = map(str, roots)
        sys.modules.update(self._neighbours)
        if seed is not None or self._chance is None:
            self._chance = _seeded(seed or 0)
        outer_chance, self._is_active = _swap_chance(self._chance), True
        try:
            yield
        except (Exception, SystemExit) as error:
            if blamed := _blame(error, self._own, roots):
                raise blamed from error
            raise
        finally:
            self._chance, self._is_active = _swap_chance(outer_chance), False
            loaded = [name for name in sys.modules.keys() - before if _is_under(name, roots)]
            self._neighbours = {name: sys.modules.pop(name) for name in loaded}
            for root in roots:
                if str(root) in sys.path:
                    sys.path.remove(str(root))


@lru_cache(maxsize=8)
def _received(folder: Path, files: tuple[Any, ...], sources: tuple[Any, ...]) -> UserCode:
    """The code on a worker: where it lies for a process of our own pool, or else in a copy."""
    code = UserCode([], folder)
    code._files = dict(files)
    if processes.received or not sources:
        return code
    code._scratch = TemporaryDirectory()
    top, copy = commonpath([folder, *dict(sources)]), Path(code._scratch.name).resolve()
    for path, source in sources:
        (moved := copy / path.relative_to(top)).parent.mkdir(parents=True, exist_ok=True)
        moved.write_bytes(source)
    code.folder = copy / folder.relative_to(top)
    code._files = {source: file and copy / os.path.relpath(file, top) for source, file in files}
    return code


@lru_cache(maxsize=8)
def _seeded(seed: int) -> tuple[Any, Any]:
    return random.Random(seed).getstate(), np.random.RandomState(seed).get_state()


def _swap_chance(states: tuple[Any, Any]) -> tuple[Any, Any]:
    earlier = random.getstate(), np.random.get_state()
    random.setstate(states[0])
    np.random.set_state(states[1])
    return earlier


def params_for(
    strategy: type[bt.Strategy], params: Mapping[str, Any], source: Node
) -> dict[str, Any]:
    """Refuse a parameter that neither the class's `params` nor its `__init__` declares.

    One whose default is text gets the text in `source`, so that `ticker: ON` is not True. One
    whose default is a number gets a number, so that `fast: "2"` is 2.
    """
    code = getattr(strategy.__init__, "__code__", None)
    arguments = code.co_varnames[1 : code.co_argcount + code.co_kwonlyargcount] if code else ()
    known = [*strategy.params._getkeys(), *arguments]
    for key in params:
        if key not in known:
            advice = suggest(key, known, "parameters")
            raise StrategyError(
                f"{strategy.__name__} has no parameter `{key}`. {advice}", ("params", key)
            )
    typed = {
        key: node.typed
        for key, node in source.children.items()
        if node.typed
        and node.value is not None
        and isinstance(getattr(strategy.params, key, 0), str)
    }
    numbers = {
        key: as_number(value)
        for key, value in params.items()
        if isinstance(value, str) and type(getattr(strategy.params, key, None)) in (int, float)
    }
    return {**params, **typed, **numbers}


def _run_file(file: Path, path: Place) -> ModuleType:
    try:
        source = file.read_bytes()
    except OSError as error:
        raise StrategyError(f"cannot read {file}: {error.strerror}", path) from None
    # Under a name of ours, so that a file called signal.py or pandas.py replaces nothing.
    module = ModuleType(f"foretrade_user_{file.stem.replace('.', '_')}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module  # backtrader's metaclass looks the module up
    exec(compile(source, file, "exec"), module.__dict__)
    return module


def _import(name: str, path: Place) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
        raise StrategyError(
            f"there is no module `{name}`; a file's name ends in .py", path
        ) from None


def _is_neighbour(module_name: str, file: str | None, roots: list[Path]) -> bool:
    """Whether the module was found through one of `roots`; one in a .venv below them was not."""
    top = module_name.partition(".")[0]
    return file is not None and any(
        Path(file).is_relative_to(root / top) or Path(file) == root / f"{top}.py" for root in roots
    )


def _is_under(module_name: str, roots: list[Path]) -> bool:
    names = getattr(sys.modules[module_name], "__dict__", {})
    file = names.get("__file__") or next(iter(names.get("__path__") or ()), None)
    return _is_neighbour(module_name, file, roots)


def _blame(error: BaseException, own: set[str], roots: list[Path]) -> UserCodeError | None:
    """The error, at the innermost line of the user's that it passed through."""
    if isinstance(error, SyntaxError) and error.filename:
        places, text = [(error.filename, error.lineno or 1)], error.msg
    else:
        text = str(error)
        places = [
            (frame.f_code.co_filename, line)
            for frame, line in traceback.walk_tb(error.__traceback__)
            if frame.f_code.co_filename in own
            or _is_neighbour(frame.f_globals.get("__name__", ""), frame.f_code.co_filename, roots)
        ]
    if not places:
        return None
    file, line = places[-1]
    linecache.checkcache(file)
    text, quoted = map(hide_in_text, (text, linecache.getline(file, line).strip()))
    return UserCodeError(
        f"{file}, line {line}: {type(error).__name__}: {text}\n  {line} | {quoted}"
    )
