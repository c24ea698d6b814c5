"""Parsers for the notation and for formulas."""

import sys
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any

from lark import Lark


def lalr_parser(grammar: str, source: str, **options: Any) -> Lark:
    """Its tables take a tenth of a short command's time, so they are kept with the bytecode of the file `source`."""
    tables = Path(cache_from_source(source)).with_suffix(".lark")
    cache = str(tables) if tables.exists() or not sys.dont_write_bytecode else False
    return Lark(grammar, parser="lalr", propagate_positions=True, cache=cache, **options)
