"""Checks nodes against a settings class, and words pydantic's errors for the person who typed."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from numbers import Number
from typing import Any, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError

from foretrade.engine.config.nodes import ConfigError, Node
from foretrade.strategies.errors import suggestion

Model = TypeVar("Model", bound=BaseModel)

Keys = dict[str, Any]
"""A block's keys, each with its annotation."""

_MOST_ERRORS = 5
_PERCENT = re.compile(r"([-+]?(?:[0-9]+|[0-9]*\.[0-9]+))\s*%")
_GROUPED = re.compile(r"[0-9]+([, ][0-9]+)+(\.[0-9]+)?")


def validate(model: type[Model], node: Node, open_blocks: Keys | None = None) -> Model:
    """Build `model`, or raise a ConfigError that points at each mistake.

    `open_blocks` gives the settings classes of keys that the model declares as plain mappings.
    """
    try:
        settings = model.model_validate(node.plain())
    except ValidationError as error:
        found: dict[tuple[Any, ...], Any] = {}
        # A union reports once for each member; that the value is not the other members is noise.
        for item in sorted(error.errors(), key=lambda item: item["type"].endswith("_type")):
            path = tuple(node.find(item["loc"])[0])
            deeper = any(other[: len(path)] == path for other in found)
            if path not in found and not (deeper and item["type"].endswith(("_type", "al_error"))):
                found[path] = item
            if len(found) == _MOST_ERRORS:
                break
        keys = _keys(model) | (open_blocks or {})
        messages = [str(_explain(keys, node, item)) for item in found.values()]
        raise ConfigError("\n".join(messages)) from None
    _refuse_true_as_one(settings, node, "")
    return settings


def _refuse_true_as_one(settings: BaseModel, node: Node, prefix: str) -> None:
    """Pydantic would read `max_hold: yes` as one bar."""
    for key, child in node.children.items():
        value = getattr(settings, key, None)
        if isinstance(value, BaseModel):
            _refuse_true_as_one(value, child, f"{prefix}{key}.")
        elif child.value is True and isinstance(value, Number) and value is not True:
            raise ConfigError(f"{prefix}{key}: should be a number", child.place)


def suggest(word: object, known: Iterable[str], what: str = "keys") -> str:
    """A sentence with the nearest of `known`, or with all of them if none is near."""
    names = list(known)
    if nearest := suggestion(str(word)[:100], names):
        return nearest.strip()
    more = ", ..." if len(names) > 30 else "."
    return f"The {what} are: {', '.join(names[:30])}{more}" if names else f"There are no {what}."


def _explain(keys: Keys, root: Node, item: Mapping[str, Any]) -> ConfigError:
    cause = item.get("ctx", {}).get("error")
    path, node = root.find(getattr(cause, "path", None) or item["loc"])
    kind, value = item["type"], item["input"]
    message = item["msg"].removeprefix("Value error, ").replace("Input should", "should", 1)
    if kind == "extra_forbidden":
        key, path = item["loc"][-1], path[:-1]
        message = f"unknown key `{key}`. {_advice_on_key(keys, item['loc'][:-1], key)}"
    elif kind == "missing":
        message = f"`{item['loc'][-1]}` is missing"
    elif kind in ("model_type", "dict_type"):
        message = "should be a block of `key: value` pairs"
    elif kind == "literal_error":
        choices = re.findall(r"'([^']*)'", item["ctx"]["expected"])
        message = f"`{value}` is not known. {suggest(value, choices, 'choices')}"
    elif kind.endswith("_parsing") and (percent := _PERCENT.fullmatch(str(value))):
        number = float(percent[1]) / (1 if path[-1:] == ["percent"] else 100)
        message = f"write {value} as {number:.10f}".rstrip("0").rstrip(".")
    elif kind.endswith("_parsing") and _GROUPED.fullmatch(str(value)):
        message = f"write {value} as a plain number, with no thousands marks and . for decimals"
    elif kind in ("less_than", "less_than_equal") and _looks_like_percent(value, item["ctx"]):
        message += f". It is a fraction: for {value:g}%, write {value / 100:g}"
    where = ".".join(map(str, path))
    return ConfigError(f"{where}: {message}" if where else message, node.place)


def _looks_like_percent(value: Any, limits: Mapping[str, Any]) -> bool:
    limit = limits.get("lt", limits.get("le"))
    return isinstance(value, int | float) and value / 100 < limit <= 1


def _advice_on_key(top: Keys, path: Sequence[Any], key: Any) -> str:
    valid, steps = top, iter(path)
    for step in steps:
        if blocks := list(_blocks(valid.get(step))):
            if _holds_names(valid[step]):
                next(steps, None)  # the user's own name, which may be spelt like a key
            valid = {name: inner for block in blocks for name, inner in _keys(block).items()}
    if nearest := suggestion(str(key)[:100], valid, 0.8):
        return nearest.strip()
    if key in top:
        return "It belongs one level up, in the entry."
    for name, annotation in (valid | top).items():
        if any(key in _keys(block) for block in _blocks(annotation)):
            return f"It belongs under `{name}`."
    return suggest(key, valid)


def _keys(model: type[BaseModel]) -> Keys:
    return {field.alias or name: field.annotation for name, field in model.model_fields.items()}


def _holds_names(annotation: Any) -> bool:
    is_mapping = get_origin(annotation) is dict and any(_blocks(annotation))
    return is_mapping or any(map(_holds_names, get_args(annotation)))


def _blocks(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _blocks(argument)
