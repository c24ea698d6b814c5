"""A Parquet file, or a folder of them as Spark and Dask write it."""

import re
import struct
from base64 import b64decode
from collections.abc import Callable, Iterator
from pathlib import Path

import narwhals as nw

from exactbayes.data.duck import connection, literal, only_file
from exactbayes.data.frames import LazyTable
from exactbayes.data.spelling import Habit
from exactbayes.data.table import Answer, Table
from exactbayes.errors import Error

_ARROW_DURATION = 18
_HIDDEN = re.compile(r"\.|_[^=]*$")


class ParquetTable(Table):
    """Subfolders such as `site=3` add a column, unless the files have it. Hidden ones hold no data."""

    def __init__(self, path: Path, name: str, habit: Habit) -> None:
        self.name, self._habit = name, habit
        found = sorted([*path.rglob("*.parquet"), *path.rglob("*.pq")]) if path.is_dir() else [path]
        parts = [p for p in found if p.is_file() and not any(map(_HIDDEN.match, p.relative_to(path).parts))]
        if not parts:
            raise Error(f"{name} is a folder with no Parquet files. Give the name of a data file.")
        if any(b'"remove":' in log.read_bytes() for log in path.glob("_delta_log/*.json")):
            raise Error(f"{name} is a Delta table that still holds replaced rows. Read it into a data frame.")
        files = f"[{', '.join(map(only_file, parts))}]"
        source = f"read_parquet({files}, hive_partitioning=false, union_by_name=true, filename=' part')"
        with connection(name) as database:
            self.columns = tuple(database.sql(f"FROM {source}").columns[:-1])
            schemas = f"SELECT DISTINCT value FROM parquet_kv_metadata({files}) WHERE key = 'ARROW:schema'"
            self._durations = {c for (each,) in database.sql(schemas).fetchall() for c in _durations(each)}
        folders = (folder for part in parts for folder in part.relative_to(path.parent).parts[:-1])
        keys = [
            k for k in dict.fromkeys(f.split("=")[0] for f in folders if "=" in f) if k not in self.columns
        ]
        below = f"""substr(" part", {len(path.parent.as_posix())})"""
        values = (f"regexp_extract({below}, {literal(f'/{re.escape(key)}=([^/]*)')}, 1)" for key in keys)
        added = "".join(f", nullif(url_decode({value}), '__HIVE_DEFAULT_PARTITION__')" for value in values)
        self._query = f'SELECT * EXCLUDE (" part"){added} FROM {source}'
        self.columns += tuple(keys)

    def _ask(self, numbers: list[str], labels: list[str], question: Callable[[Table], Answer]) -> Answer:
        for column in self._durations.intersection(numbers):
            raise Error(f"The {self._title(column)} holds Duration values. Convert it to numbers first.")
        with connection(self.name) as database:
            frame = nw.from_native(database.sql(self._query))
            return question(LazyTable(frame, self.name, self._habit, self.columns))


def _durations(schema: bytes) -> Iterator[str]:
    """Parquet has no type for durations: only the Arrow schema beside the data, a FlatBuffer, tells them."""
    data = b64decode(schema)[8:]

    def read(code: str, at: int) -> int:
        return int(struct.unpack_from(f"<{code}", data, at)[0])

    def target(at: int) -> int:
        return at + read("I", at)

    def slot(table: int, index: int) -> int:
        return table + read("H", table - read("i", table) + 4 + 2 * index)

    fields = target(slot(target(slot(target(0), 2)), 1))  # Message.header.fields
    for field in (target(fields + 4 + 4 * i) for i in range(read("I", fields))):
        if read("B", slot(field, 2)) == _ARROW_DURATION:
            name = target(slot(field, 0))
            yield data[name + 4 : name + 4 + read("I", name)].decode()
