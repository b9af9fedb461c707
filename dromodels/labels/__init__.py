"""The one rule by which labelled data is read and matched. Everything else in the package works by position.

reading, frames    any container as cells and labels
matching, spelling the order in which labels put the cells, or why they are refused
layouts            which way round a dict is
tables, matrices   samples; slopes, facets, costs and decisions
"""

from dromodels.labels.matching import Axis, Names
from dromodels.labels.matrices import by_label, read_affine_rows, read_square, with_columns_in_order
from dromodels.labels.reading import Tagged, checked_vector, in_order, is_row, read, read_vector
from dromodels.labels.tables import Table, is_labelled_table, read_response, read_table

__all__ = [
    "Axis",
    "Names",
    "Table",
    "Tagged",
    "by_label",
    "checked_vector",
    "in_order",
    "is_labelled_table",
    "is_row",
    "read",
    "read_affine_rows",
    "read_response",
    "read_square",
    "read_table",
    "read_vector",
    "with_columns_in_order",
]
