"""Checking what stored JSON holds, with pydantic."""

from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter, ValidationError

from mvalign.errors import InputError

T = TypeVar("T")


def parse(kind: type[T], data: object, path: Path | str, fault: str = "is damaged") -> T:
    """`data` as a model or dataclass of this kind. The error names the file and the first key that is wrong."""
    try:
        return TypeAdapter(kind).validate_python(data)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"])) or "its content"
        reason = problem["msg"].removeprefix("Value error, ")
        if problem["type"] == "missing":
            reason = "the key is missing"
        elif problem["type"] in ("model_type", "dataclass_type"):
            reason = "it should be an object, in curly brackets"
        raise InputError(f"{path} {fault} ({key}: {reason}).") from None
