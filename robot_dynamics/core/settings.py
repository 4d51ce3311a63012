"""Declaring settings once: validation, ROS parameters and the reference page come from here."""

from __future__ import annotations

import math
import os
import reprlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from robot_dynamics.core.errors import InputError, Key, choices, match_name

if TYPE_CHECKING:
    from pydantic.fields import FieldInfo
    from pydantic_core import ErrorDetails

_LARGE_COLLECTION = 100  # A limit from which an error counts the entries, and quotes none.
Coordinate = Annotated[float, Field(ge=-1e6, le=1e6)]
Vector3 = tuple[Coordinate, Coordinate, Coordinate]
Positive = Annotated[float, Field(gt=0)]
NonNegative = Annotated[float, Field(ge=0)]
REQUIRED: Any = ...
_MAX_DEPTH = 100


def _unit_rotation(values: tuple[float, ...]) -> tuple[float, ...]:
    if len(values) == 3:
        return values
    if len(values) != 4 or not (length := math.hypot(*values)):
        raise ValueError(
            f"got {list(values)}; give [roll, pitch, yaw] or a quaternion [x, y, z, w]."
        )
    return tuple(value / length for value in values)


Orientation = Annotated[tuple[Coordinate, ...], AfterValidator(_unit_rotation)]


class Settings(BaseModel):
    """A block of a scenario. Unknown keys, NaN and infinity are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_true_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        items = value if isinstance(value, list | tuple) else [value]
        takes_flags = {annotation, *get_args(annotation)} & {bool, Any}
        if not takes_flags and any(isinstance(item, bool) for item in items):
            raise ValueError(f"got {show(value)}, but this is not a true-or-false setting.")
        return value

    @field_validator("*", mode="before")
    @classmethod
    def _choice_in_any_case(cls, value: Any, info: ValidationInfo) -> Any:
        if not isinstance(value, str | list):
            return value
        annotation = cls.model_fields[str(info.field_name)].annotation
        literals = (a for a in (annotation, *get_args(annotation)) if get_origin(a) is Literal)
        words = [word for a in literals for word in get_args(a) if isinstance(word, str)]
        if isinstance(value, str):
            return match_name(value, words)
        if get_origin(annotation) is tuple and words:  # A list of choices.
            return [match_name(item, words) if isinstance(item, str) else item for item in value]
        return value

    def differs_in(self, key: str) -> bool:
        """Tell whether a setting has another value than its default."""
        return bool(getattr(self, key) != type(self).model_fields[key].default)


S = TypeVar("S", bound=Settings)


def setting(default: Any, meaning: str, unit: str = "", live: bool = False, **bounds: Any) -> Any:
    """Declare a field of a Settings class. A `live` one can change while its node runs."""
    extra: dict[str, Any] = {"unit": unit, "live": live}
    return Field(default, description=meaning, json_schema_extra=extra, **bounds)


def unit_of(field: FieldInfo) -> str:
    """Return a declared field's unit, or an empty string."""
    extra = field.json_schema_extra
    return str(extra.get("unit", "")) if isinstance(extra, dict) else ""


def is_live(field: FieldInfo) -> bool:
    """Tell whether a declared field can change during a run."""
    extra = field.json_schema_extra
    return isinstance(extra, dict) and bool(extra.get("live"))


def plain(value: Any, depth: int = 0) -> Any:
    """Copy a value, turning arrays, tuples and paths into what YAML holds."""
    if depth > _MAX_DEPTH:
        raise InputError("a value contains itself, or is nested far too deep. Pass plain data.")
    if isinstance(value, Mapping):
        return {key: plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value


def show(value: Any) -> str:
    """Quote a user's value in a message, shortened."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return reprlib.repr(value)


def validate(schema: type[S], data: Any) -> S:
    """Return `data` as an instance of `schema`, or raise an InputError about its first fault."""
    try:
        return schema.model_validate(data)
    except ValidationError as failure:
        # A misspelt key also shows up as a missing one; the misspelling is the cause.
        fault = min(failure.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        raise _explain(schema, data, fault) from None


def _explain(schema: type[Settings], data: Any, fault: ErrorDetails) -> InputError:
    key: Key = ()
    field = None
    for step in fault["loc"]:
        if field is not None and isinstance(step, str):
            schema = _nested(field.annotation) or schema
        given = (isinstance(data, dict) and step in data) or (
            isinstance(data, list | tuple) and isinstance(step, int) and step < len(data)
        )
        if given or step in schema.model_fields:  # Any other step names the arm of a union.
            key, data = (*key, step), data[step] if given else None
            field = schema.model_fields.get(str(step), field)

    kind, value = fault["type"], show(fault["input"])
    if kind == "extra_forbidden":
        return InputError(f"unknown key. {choices(key[-1], schema.model_fields)}", *key)
    if kind == "value_error":
        cause = fault["ctx"]["error"]
        if isinstance(cause, InputError):
            return InputError(cause.problem, *key, *cause.key)
        return InputError(str(cause), *key)
    if kind == "missing" and isinstance(fault["loc"][-1], str):
        problem = "this key is required; add it."
    elif kind == "missing":
        problem = f"got {value}, which has too few values."
    elif kind == "too_long" and (most := fault["ctx"]["max_length"]) >= _LARGE_COLLECTION:
        count = len(fault["input"])
        problem = f"it has {count:,} entries, above the limit of {most:,}. Remove some."
    elif kind in ("model_type", "dict_type"):
        problem = f"got {value}; it should be a block of keys, such as {{key: value}}."
    else:
        wanted = (
            fault["msg"].replace("Input should", "it should").replace("Tuple should", "it should")
        )
        wanted = wanted.replace("a valid tuple", "a list, such as [1, 2, 3]")
        problem = f"got {value}; {wanted.split(', unable')[0].split(' after validation')[0]}."
    if field is not None and field.description:
        problem += f" ({field.description}{f' [{unit_of(field)}]' if unit_of(field) else ''})"
    return InputError(problem, *key)


def _nested(annotation: Any) -> type[Settings] | None:
    """Find the Settings class inside an annotation such as `tuple[Event, ...] | None`."""
    if not get_args(annotation) and isinstance(annotation, type):
        return annotation if issubclass(annotation, Settings) else None
    return next(filter(None, map(_nested, get_args(annotation))), None)
