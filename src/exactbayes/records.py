"""Internal classes of named fields."""

from dataclasses import dataclass, field
from typing import TypeVar, dataclass_transform

_Class = TypeVar("_Class")


@dataclass_transform(eq_default=False, frozen_default=True, field_specifiers=(field,))
def record(cls: type[_Class]) -> type[_Class]:
    """A dataclass that is equal only to itself, and that mypy keeps frozen.

    Each method of a dataclass is compiled at import, which a command waits for. This one has only `__init__`.
    """
    return dataclass(eq=False, repr=False)(cls)
