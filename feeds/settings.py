"""The base of every block of settings in strategies.yaml."""

from typing import Any

from pydantic import BaseModel, ConfigDict, GetCoreSchemaHandler, SerializationInfo
from pydantic_core import CoreSchema, PydanticSerializationUnexpectedValue, core_schema


class Settings(BaseModel):
    """Frozen, and strict about unknown keys. A field's docstring is its text in the reference."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        validate_by_name=True,
        defer_build=True,
    )

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: GetCoreSchemaHandler) -> CoreSchema:
        """Inside another block, it calls its own validator, which is built only if it is given."""
        if handler.field_name is None:
            return handler(source)
        dump = core_schema.plain_serializer_function_ser_schema(cls._dump, info_arg=True)
        return core_schema.no_info_plain_validator_function(
            cls.model_validate, serialization=dump, metadata={"block": cls}
        )

    @classmethod
    def _dump(cls, value: Any, info: SerializationInfo) -> Any:
        if not isinstance(value, cls):  # so that a union tries its next member
            raise PydanticSerializationUnexpectedValue(f"expected {cls.__name__}")
        options = "mode", "by_alias", "exclude_unset", "exclude_defaults", "exclude_none"
        given = {name: getattr(info, name) for name in (*options, "include", "exclude")}
        return cls.__pydantic_serializer__.to_python(value, **given)
