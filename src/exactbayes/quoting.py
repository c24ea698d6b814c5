"""The arguments of a call as Python source, by which a report says how to reproduce its result."""

import math
import os
from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np

import exactbayes

BLANK = "<your "
"""How the stand-in for a value that is not quoted begins."""

# A report gets sent on, so it does not carry whole data sets.
_MOST_QUOTED = 60
_LONGEST_GRID = 10_000


def listed(arguments: tuple[Any, ...], keywords: dict[str, Any]) -> str:
    """What stands between the brackets of a call."""
    parts = [_quoted(value, may_be_folder=True) for value in arguments]
    parts += [
        f"{key}={_quoted(value, key == 'data')}" for key, value in keywords.items() if value is not None
    ]
    return ", ".join(parts)


def file_name(path: str | os.PathLike[str]) -> str:
    """A file without its folders, which may name its owner or a project."""
    return os.path.basename(os.path.normpath(path)) or os.fspath(path)


def without_folders(text: str, may_be_folder: bool = False) -> str:
    """Only the name, if the text is the path of a file. An expression such as b/a, or a label, stays as it is."""
    if os.sep not in text and "/" not in text:
        return text
    is_there = os.path.exists if may_be_folder else os.path.isfile
    return file_name(text) if is_there(os.path.expanduser(text)) else text


def blank(value: Any) -> str:
    return f"{BLANK}{type(value).__name__}>"


def _quoted(value: Any, may_be_folder: bool = False) -> str:
    if type(value) is float:
        return _numbers(value)
    if type(value) is str:
        return repr(without_folders(value, may_be_folder))
    if type(value) in (int, bool, range, type(None)):
        return repr(value)
    if isinstance(value, np.generic):
        return _quoted(item) if not isinstance(item := value.item(), np.generic) else blank(value)
    if isinstance(value, np.ndarray):
        if value.size > _MOST_QUOTED:
            return _grid(value)
        return f"np.array({(_numbers if value.dtype.kind in 'biuf' else _quoted)(value.tolist())})"
    if isinstance(value, list | tuple) and len(value) <= _MOST_QUOTED:
        return f"[{', '.join(map(_quoted, value))}]"
    if isinstance(value, dict) and len(value) <= _MOST_QUOTED:
        return (
            "{"
            + ", ".join(f"{_quoted(key)}: {_quoted(item, key == 'data')}" for key, item in value.items())
            + "}"
        )
    if isinstance(value, os.PathLike):
        return repr(file_name(value))
    if isinstance(origin := getattr(value, "__dict__", {}).get("origin"), str):
        return origin
    if is_dataclass(value) and type(value).__name__ in exactbayes.__all__:
        given = {field.name: getattr(value, field.name) for field in fields(value)}
        return f"eb.{type(value).__name__}({listed((), given)})"
    return blank(value)


def _numbers(values: Any) -> str:
    return repr(values).replace("inf", "np.inf").replace("nan", "np.nan")


@np.errstate(all="ignore")
def _grid(values: Any) -> str:
    """A long array is quoted only if it is evenly spaced."""
    if (
        type(values) is not np.ndarray
        or values.ndim > 1
        or values.size > _LONGEST_GRID
        or values.dtype.kind not in "if"
    ):
        return blank(values)
    first, second, last = values[0].item(), values[1].item(), values[-1].item()
    step = (last - first) / (values.size - 1)
    if not (step and math.isclose(second - first, step, rel_tol=1e-6)):
        return blank(values)
    if not np.allclose(values, np.linspace(first, last, values.size), rtol=0, atol=1e-14 * abs(last - first)):
        return blank(values)
    if values.dtype.kind == "i":
        return f"np.arange({first}, {last + second - first}, {second - first})"
    return f"np.linspace({first!r}, {last!r}, {values.size})"
