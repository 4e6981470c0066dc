"""A user's tables: delimited text and workbooks, optionally below a title, and JSON records."""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

from coala_lib.errors import CoalaError
from coala_lib.storage.files import read_text

TABLE_SUFFIXES = (".csv", ".tsv")
SPREADSHEET_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 10
MARKDOWN_RULE_OR_FENCE = re.compile(r"[-:` ]+")
# The default limit of a cell, 131,072 characters, is less than the transcript of three hours.
csv.field_size_limit(2**31 - 1)


class Sheet(NamedTuple):
    """source: its name in error messages. delimiters: the characters that may separate the cells of `text`."""

    source: str
    text: str
    delimiters: str = DELIMITERS


class Table(NamedTuple):
    """headers: normalized. rows: as long as `headers`."""

    headers: list[str]
    rows: Iterator[list[str]]


def normalize_header(cell: str) -> str:
    return re.sub(r"[\s_-]+", " ", cell).strip("\ufeff *:").casefold()


def escape_formula(cell: Any) -> Any:
    """Prefix a space to text that a spreadsheet would evaluate as a formula."""
    return f" {cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", '"', "\t", "\r")) else cell


def read_sheets(path: Path) -> list[Sheet]:
    """Return a text file, or each visible sheet of a workbook as CSV."""
    if path.suffix.lower() not in SPREADSHEET_SUFFIXES:
        return [Sheet(str(path), re.sub(r"\Asep=.\n", "", read_text(path)))]
    sheets = []
    try:
        with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
            for name in (sheet.name for sheet in workbook.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible):
                rows = workbook.get_sheet_by_name(name, load_merged_cells=False).to_python()
                csv.writer(text := io.StringIO(), lineterminator="\n").writerows(map(format_cell, row) for row in rows)
                sheets.append(Sheet(f"{path} (sheet {name!r})", text.getvalue(), ","))
    except (CalamineError, OSError) as error:
        raise CoalaError(f"Cannot read {path} as a workbook: {error}.") from error
    return sheets


def format_cell(value: Any) -> str:
    """A workbook stores 747 as 747.0."""
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def parse_json_values(text: str, source: str | Path) -> list[Any]:
    """Return the values of JSON Lines, or the items of a JSON array."""
    values, index, decoder, non_space = [], 0, json.JSONDecoder(), re.compile(r"[^\s\ufeff]")
    try:
        while start := non_space.search(text, index):
            value, index = decoder.raw_decode(text, start.start())
            values += value if isinstance(value, list) else [value]
    except (ValueError, RecursionError) as error:
        raise CoalaError(f"{source} is not valid JSON or JSON Lines: {error}.") from error
    return values


def find_table(sheet: Sheet, expected_headers: Sequence[str]) -> Table | None:
    """Return the widest table that has one of `expected_headers`, or None."""
    layouts = []
    for delimiter in sheet.delimiters:
        rows = list(islice(parse_rows(sheet, delimiter, strict=False), MAX_TITLE_ROWS))
        if (index := _find_header_row(rows, expected_headers)) is not None:
            headers = list(map(normalize_header, rows[index]))
            layouts.append(Table(headers, _generate_data_rows(sheet, delimiter, index, headers)))
    return max(layouts, key=lambda table: len(table.headers), default=None)


def parse_rows(sheet: Sheet, delimiter: str, strict: bool = True) -> Iterator[list[str]]:
    reader = csv.reader(io.StringIO(sheet.text), delimiter=delimiter, skipinitialspace=True, strict=strict)
    try:
        yield from ([cell.strip() for cell in row] for row in reader)
    except csv.Error as error:
        raise CoalaError(
            f"{sheet.source} is not valid CSV at line {reader.line_num} ({error}). Look for a stray quotation mark."
        ) from error


def _generate_data_rows(sheet: Sheet, delimiter: str, header_index: int, headers: list[str]) -> Iterator[list[str]]:
    for row in islice(parse_rows(sheet, delimiter), header_index + 1, None):
        if any(row[len(headers) :]):
            raise CoalaError(
                f"{sheet.source} has more cells than headings in {str(row)[:200]}. "
                f"Put quotes around a cell with {delimiter!r}."
            )
        is_repeated_header = len(row) > 1 and list(map(normalize_header, row)) == headers  # in concatenated files
        if not (is_repeated_header or MARKDOWN_RULE_OR_FENCE.fullmatch("".join(row))):
            yield [*row, *[""] * len(headers)][: len(headers)]


def _find_header_row(rows: list[list[str]], expected: Sequence[str]) -> int | None:
    """Only a title may precede the header: single cells above a wider row, or above an empty row."""
    widths = [sum(map(bool, row)) for row in rows]
    first_wide = [index for index, width in enumerate(widths) if width > 1][:1]
    after_gap = [i for i in range(min([*first_wide, len(rows)])) if widths[i] and (i == 0 or not widths[i - 1])]
    ranks = [[rank for rank, name in enumerate(expected) if name in map(normalize_header, row)] for row in rows]
    # Of a title "Clients" and a header "Name", the one that is earlier in `expected` is the header.
    return min(
        filter(ranks.__getitem__, first_wide + after_gap), key=lambda i: (i not in first_wide, ranks[i]), default=None
    )
