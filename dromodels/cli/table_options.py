"""The options of every command that reads a table."""

import argparse
from typing import Any

from dromodels.io.tables import TableOptions


def add_table_options(parser: argparse.ArgumentParser, *, chooses_columns: bool) -> None:
    formats = "A table is CSV, also as .gz, .bz2, .xz or .zip; .xlsx; .parquet; or - for CSV on standard input."
    group = parser.add_argument_group("reading the table", formats)
    if chooses_columns:
        add_repeatable(group, "--ignore", "COLUMN", str, "leave this column out")
    add_repeatable(group, "--numeric", "COLUMN", str, "take this column's numbers as they stand")
    add_repeatable(group, "--missing", "NUMBER", float, "read this number, such as -99.99, as an empty cell")
    group.add_argument("--drop-missing", action="store_true", help="skip rows with empty cells, and count them")
    group.add_argument("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, if it is in doubt")
    group.add_argument("--encoding", metavar="NAME", help="of a text file, such as cp1252; the default is UTF-8")
    group.add_argument("--sheet", metavar="NAME", help="of an Excel file that has several")


def add_repeatable(group: argparse._ActionsContainer, option: str, metavar: str, kind: type, summary: str) -> None:
    group.add_argument(option, type=kind, action="append", default=[], metavar=metavar, help=f"{summary}; repeatable")


def given_options(options: argparse.Namespace) -> dict[str, Any]:
    """Those that this command has."""
    return {name: getattr(options, name) for name in TableOptions._fields if name in options}


def table_options(options: argparse.Namespace) -> TableOptions:
    return TableOptions(**given_options(options))
