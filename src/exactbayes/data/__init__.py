"""Files and data frames to columns, and columns to centred statistics."""

from exactbayes.data.labels import Factor, cross, factor_of, find_label, label_of, listing
from exactbayes.data.moments import Moments
from exactbayes.data.output import check_output, to_frame, write_tables, write_whole
from exactbayes.data.reduction import moments_of
from exactbayes.data.sources import open_table
from exactbayes.data.table import Table
from exactbayes.data.values import NotNumeric, as_numbers

__all__ = [
    "Factor",
    "Moments",
    "NotNumeric",
    "Table",
    "as_numbers",
    "check_output",
    "cross",
    "factor_of",
    "find_label",
    "label_of",
    "listing",
    "moments_of",
    "open_table",
    "to_frame",
    "write_tables",
    "write_whole",
]
