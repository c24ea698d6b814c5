"""SPSS and Stata files, with their value labels."""

from pathlib import Path

from exactbayes.data.memory import MemoryTable
from exactbayes.data.spelling import NO_HABIT, Habit
from exactbayes.data.table import Table
from exactbayes.errors import Error


def read_survey(path: Path, name: str, program: str, stated: Habit | None) -> Table:
    """A labelled column gives its codes as numbers, and its value labels as labels."""
    try:
        import pyreadstat
    except ImportError:
        raise Error(f"Reading {program} files needs pyreadstat: pip install 'exactbayes[spss]'.") from None
    read = pyreadstat.read_sav if program == "SPSS" else pyreadstat.read_dta
    try:
        cells, details = read(str(path), output_format="dict")
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError) as error:
        raise Error(f"Cannot read {name} as {program} data: {error}. Save it again, or as CSV.") from error
    labels = {
        column: [meanings.get(code, code) for code in cells[column]]
        for column, meanings in details.variable_value_labels.items()
    }
    return MemoryTable(cells, name, habit=stated or NO_HABIT, labels=labels)
