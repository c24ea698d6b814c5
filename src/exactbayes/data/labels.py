"""Columns whose cells name groups."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, time
from decimal import Decimal
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from exactbayes.data.spelling import MISSING_LABELS
from exactbayes.data.values import is_null, to_array
from exactbayes.errors import Error, suggest

Codes: TypeAlias = NDArray[np.intp]
Labels: TypeAlias = NDArray[np.object_]

_DECIMAL = re.compile(r"-?[0-9]+[.,][0-9]+")
# As spreadsheets write it, with a sign that a code such as 2E3 lacks, and no digit that a float would lose.
_SCIENTIFIC = re.compile(r"-?[0-9](?:[.,][0-9]{1,14})?[eE][+-][0-9]{2}")
_INVISIBLE = re.compile(r"\x1b\[[0-9;]*m|[\x00-\x08\x0e-\x1b\x7f\u200b\ufeff]")
_FRAME_TEXT = re.compile("(?:String|Categorical)(?:Dtype)?|Enum")
_DIGITS = re.compile(r"([0-9]+)")
_MOST_LISTED = 12
_MOST_TYPED_BY_HAND = 100


@dataclass(frozen=True, eq=False)
class Factor:
    """A column of labels: its `levels` in order, and for each row a code, -1 if missing."""

    levels: tuple[str, ...]
    codes: Codes

    @property
    def labels(self) -> Labels:
        """Each row's label, None if missing."""
        return np.array([*self.levels, None], dtype=object)[self.codes]

    @property
    def values(self) -> NDArray[Any]:
        """The labels for a table of results: integers where they all are, so that it joins to the data."""
        try:
            integers = np.array(self.levels, dtype=np.int64)
        except (ValueError, OverflowError):
            return self.labels
        same = tuple(map(str, integers.tolist())) == self.levels and not (self.codes < 0).any()
        return integers[self.codes] if same else self.labels

    def take(self, rows: Any) -> "Factor":
        """Some rows, without the levels that none of them has."""
        codes, used = _renumber(np.append(self.codes[rows] + 1, 0), len(self.levels) + 1)  # 0 is missing.
        return Factor(tuple(self.levels[i - 1] for i in used[1:].tolist()), codes[:-1] - 1)


def label_of(cell: Any) -> str | None:
    """A cell as a label: no stray spaces, 2.0 as "2", and None if it is missing."""
    if not isinstance(cell, str):
        if is_null(cell):
            return None
        if isinstance(cell, datetime) and cell.time() == time():
            cell = cell.date()
        cell = str(float(cell) + 0.0 if isinstance(cell, Decimal | float) else cell)
    label = " ".join(_INVISIBLE.sub("", unicodedata.normalize("NFC", cell)).split())
    if label.casefold() in MISSING_LABELS:
        return None
    if _SCIENTIFIC.fullmatch(label):
        label = str(float(label.replace(",", ".")) + 0.0)
    if _DECIMAL.fullmatch(label):
        whole, fraction = re.split("[.,]", label)
        # 1.10 and 1.1 may be two versions, and 1,000 a thousand, but 2.0 is 2.
        return whole if not fraction.strip("0") and len(fraction) != 3 else label
    return label


def declared_order(column: Any) -> list[Any]:
    """The levels of a pandas categorical, a Polars enum or an ordered Arrow dictionary, as they were given."""
    dtype = getattr(column, "dtype", None)
    if getattr(getattr(column, "type", None), "ordered", False):
        return [
            level for chunk in getattr(column, "chunks", [column]) for level in chunk.dictionary.to_pylist()
        ]
    if type(dtype).__name__ not in ("CategoricalDtype", "Enum"):
        return []
    levels = list(getattr(dtype, "categories", ()))
    # Where nobody declared an order, pandas sorts the levels.
    return levels if getattr(dtype, "ordered", True) or levels != sorted(levels, key=str) else []


def ranked_levels(column: Any) -> list[Any]:
    """`declared_order`, only where that is said to run from the least to the greatest."""
    return declared_order(column) if getattr(getattr(column, "dtype", None), "ordered", True) else []


def factor_of(
    values: Any, name: str = "the labels", counts: Any = None, declared: Sequence[Any] = ()
) -> Factor:
    """Values as a factor. `counts` says how many rows each stands for, if not one; `declared` orders levels."""
    if isinstance(values, Factor):
        return values
    declared = declared or declared_order(values)
    # pandas and Polars find their distinct texts many times as fast as Python does.
    if (
        counts is None
        and _FRAME_TEXT.fullmatch(type(getattr(values, "dtype", None)).__name__)
        and len(values)
    ):
        if hasattr(values, "factorize"):
            rows, found = values.factorize(use_na_sentinel=False)
        else:
            rows = values.replace_strict(found := values.unique(), range(len(found))).to_numpy()
        return factor_of(found, name, np.bincount(rows), declared).take(rows)
    cells = to_array(values, name).ravel()
    if cells.dtype.kind in "iu" and not declared:
        integers, codes = np.unique(cells, return_inverse=True)
        return Factor(tuple(map(str, integers.tolist())), codes)
    if cells.dtype.kind == "M":
        cells = cells.astype("datetime64[us]")
    if cells.dtype.kind == "f" and (abs(cells) >= 2**53).any():  # Integers with gaps, which floats would join
        cells = np.array(values.to_pylist() if hasattr(values, "to_pylist") else [*values], dtype=object)
    if cells.dtype.kind == "f":
        floats, codes = np.unique(cells, return_inverse=True)
        return relabel([*map(label_of, floats)], codes, declared)
    listed = cells.tolist()
    try:
        numbering = {cell: code for code, cell in enumerate(dict.fromkeys(listed))}
    except TypeError:
        raise Error(f"{name} holds lists or records, which cannot label groups.") from None
    codes = np.fromiter(map(numbering.__getitem__, listed), np.intp, len(listed))
    factor = relabel([*map(label_of, numbering)], codes, declared)
    if len(factor.levels) <= _MOST_TYPED_BY_HAND:
        _refuse_slips(factor.levels, np.bincount(factor.codes + 1, counts)[1:], name)
    return factor


def _refuse_slips(levels: Sequence[str], counts: NDArray[Any], name: str) -> None:
    """Refuse "Male" beside "male", and a lone "vc." among "VC", but not genotypes such as AA, Aa and aa."""
    alike: dict[str, dict[str, float]] = {}
    for level, count in zip(levels, counts, strict=False):
        alike.setdefault(folded(level).rstrip("."), {})[level] = count
    for word, spellings in alike.items():
        rare, *_, usual = sorted([*spellings, *spellings], key=spellings.__getitem__)
        lone = len(spellings) == 2 and spellings[rare] == 1 and spellings[usual] >= 3
        plain = {word, word.upper(), word.capitalize(), word.title()}
        cased = len(set(word)) > 2 and all(each.rstrip(".") in plain for each in spellings)
        if rare != usual and (lone or cased):
            raise Error(
                f"In {name}, {rare!r} and {usual!r} look like one label written in two ways. "
                "Spell them alike, or rename one if they are different groups."
            )


def folded(name: str) -> str:
    """A name without its letter case and stray spaces."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def relabel(labels: Sequence[str | None], codes: Codes, declared: Sequence[Any] = ()) -> Factor:
    """The factor whose rows hold `labels[codes]`. Where no order is declared, 2 is before 10, even in text."""
    found = sorted({label for label in labels if label is not None})
    if all(isinstance(_loosely(label), float) for label in found):
        found.sort(key=_loosely)
    else:
        found.sort(key=lambda label: _DIGITS.sub(lambda n: n[0].zfill(20), label.casefold()))
    rank = {label_of(level): i for i, level in enumerate(declared)}
    levels = tuple(sorted(found, key=lambda label: rank.get(label, len(rank))))
    numbering: dict[str | None, int] = {level: code for code, level in enumerate(levels)}
    return Factor(levels, np.array([*(numbering.get(label, -1) for label in labels), -1])[codes])


def find_label(wanted: Any, levels: Sequence[str], column: str, noun: str = "level") -> int:
    """The position of the level that a user means, whatever the letter case or the spelling of a number."""
    label = label_of(wanted) or str(wanted)
    if label in levels:
        return levels.index(label)
    near = [i for i, level in enumerate(levels) if _loosely(level) == _loosely(label)]
    if len(near) == 1:
        return near[0]
    raise Error(
        f"{column} has no {noun} {label!r}.{suggest(label, levels)} Its {noun}s are {listing(levels)}."
    )


def listing(names: Sequence[str]) -> str:
    """Names for a message, cut short if there are many."""
    more = f" and {len(names) - _MOST_LISTED} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def cross(factors: Sequence[Factor]) -> tuple[Codes, Codes]:
    """Each row's code among the combinations that occur (-1 if unlabelled), and one row for each code."""
    labelled = np.logical_and.reduce([factor.codes >= 0 for factor in factors])
    rows = np.flatnonzero(labelled)
    cells, used = np.zeros(len(rows), np.intp), np.zeros(1, np.intp)
    for factor in factors:
        size = len(factor.levels)
        cells, used = _renumber(cells * size + factor.codes[rows], len(used) * size)
    codes, examples = np.full(len(labelled), -1), np.empty(len(used), np.intp)
    codes[rows], examples[cells] = cells, rows
    return codes, examples


def _renumber(codes: Codes, bound: int) -> tuple[Codes, Codes]:
    """The codes without gaps, and the old code of each. Nothing is sorted where counting is affordable."""
    if bound > 4 * len(codes):
        used, codes = np.unique(codes, return_inverse=True)
        return codes, used
    occurs = np.bincount(codes, minlength=bound) > 0
    return (np.cumsum(occurs) - 1)[codes], np.flatnonzero(occurs)


def _loosely(label: str) -> str | float:
    try:
        return float(label.replace(",", "."))
    except ValueError:
        return {"true": 1.0, "false": 0.0}.get(folded(label), folded(label))
