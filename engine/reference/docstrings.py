"""Describe each setting by the docstring under its field.

Pydantic can do this as it defines a class, but reading the source would slow every command's start.
"""

import ast
import inspect
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema

from foretrade.feeds.settings import Settings


def _docstrings(model: type) -> dict[str, str]:
    found = {}
    for base in reversed(model.__mro__):
        if issubclass(base, Settings):
            definition: Any = ast.parse(inspect.getsource(base)).body[0]
            for field, below in pairwise(definition.body):
                match field, below:
                    case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                        found[name] = inspect.cleandoc(text)
    return found


class WithDocstrings(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> dict[str, Any]:
        described, model = super().model_schema(schema), schema["cls"]
        for name, text in _docstrings(model).items():
            key = model.model_fields[name].alias or name
            described["properties"][key].setdefault("description", text)
        return described

    def generate_inner(self, schema: Any) -> dict[str, Any]:
        block = schema.get("metadata", {}).get("block")  # as `Settings` marks one inside another
        return super().generate_inner(block.__pydantic_core_schema__ if block else schema)
