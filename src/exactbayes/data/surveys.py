"""SPSS, Stata and SAS files, with their value labels."""

from collections import Counter
from pathlib import Path
from typing import Any

from exactbayes.data.header import Stated
from exactbayes.data.labels import Factor, factor_of, label_of, relabel
from exactbayes.data.memory import MemoryTable
from exactbayes.data.table import Table
from exactbayes.errors import Error

READERS = {"SPSS": "read_sav", "Stata": "read_dta", "SAS": "read_sas7bdat", "SAS transport": "read_xport"}


class SurveyTable(Table):
    """A labelled column gives its codes as numbers, and its value labels as labels."""

    def __init__(self, path: Path, name: str, program: str, stated: Stated) -> None:
        self.name, self._path, self._program, self._stated = name, path, program, stated
        self.columns = tuple(self._read(metadataonly=True)[1].column_names)

    def _load(self, numbers: list[str], labels: list[str]) -> Table:
        cells, details = self._read(usecols=[*{*numbers, *labels}])
        meanings = details.variable_value_labels
        factors = {column: _labelled(cells[column], meanings[column]) for column in meanings.keys() & labels}
        return MemoryTable(cells, self.name, habit=self._stated.habit, labels=factors)

    def _read(self, **options: Any) -> Any:
        try:
            import pyreadstat
        except ImportError:
            raise Error(f"{self._program} files need pyreadstat: pip install 'exactbayes[spss]'.") from None
        read = getattr(pyreadstat, READERS[self._program])
        try:
            return read(str(self._path), output_format="dict", encoding=self._stated.encoding, **options)
        except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
            raise Error(
                f"Cannot read {self.name} as {self._program} data: {error}. "
                "State its encoding= (--encoding), or save it again."
            ) from error


def _labelled(cells: Any, meanings: dict[Any, str]) -> Factor:
    """Every valid code is a level, even one labelled "N/A". Where two share a label, each adds its code."""
    factor, by_code = factor_of(cells), {label_of(code): text.strip() for code, text in meanings.items()}
    texts = {code: by_code.get(code) or code for code in factor.levels}
    uses = Counter(texts.values())
    levels = [text if uses[text] == 1 else f"{text} ({code})" for code, text in texts.items()]
    return relabel([label_of(text) or text for text in levels], factor.codes)
