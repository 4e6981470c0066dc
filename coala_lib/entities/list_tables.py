"""A list as a table or as JSON: which columns hold the entries, and what they sound like."""

import re
from collections.abc import Sequence
from typing import Any

from coala_lib.entities.list_lines import Entry, check_entry_count, warn_list_file, warn_unused_weights
from coala_lib.errors import CoalaError
from coala_lib.storage.csv_files import Table, format_cell, normalize_header, parse_json_values

ENTITY_HEADERS = ("entity", "entities", "name", "names", "term", "terms", "phrase", "phrases", "word", "words")
# These are used if a table has none of ENTITY_HEADERS.
SECONDARY_HEADERS = (
    *(
        noun + ending
        for noun in ("client", "customer", "keyword", "keyterm", "hotword")
        for ending in ("", "s", " name")
    ),
    *("full name", "fullname", "entry", "entries", "vocabulary"),
)
# The keys of other recognizers' JSON lists.
JSON_HEADERS = ("text", "content", "value")
FIRST_NAME_HEADERS = ("first name", "firstname", "first", "given name", "given names", "givenname", "forename")
LAST_NAME_HEADERS = ("last name", "lastname", "last", "family name", "familyname", "surname")
DEFAULT_HEADERS = (*ENTITY_HEADERS, *SECONDARY_HEADERS, *FIRST_NAME_HEADERS, *LAST_NAME_HEADERS)
WEIGHT_HEADERS = ("weight", "boost", "intensifier")
SOUNDS_LIKE_HEADER = re.compile(r"sounds? ?like|pronunciation|pronounced|misheard")


def extract_columns(table: Table, columns: Sequence[str], source: str) -> list[list[Entry]]:
    """Return the entries of each of `columns`, or of the default column. First and last names are joined."""
    headers = table.headers
    groups = _select_columns(headers, columns, source)
    hint_index = next((index for index, name in enumerate(headers) if SOUNDS_LIKE_HEADER.search(name)), None)
    hinted_group = groups[0]
    if hint_index is not None and len(groups) > 1:
        hinted_group = max((group for group in groups if group[0] < hint_index), default=groups[0])
        warn_list_file(f"{source}: the column {headers[hint_index]!r} is applied to {headers[hinted_group[0]]!r}.")
    if set(headers) & set(WEIGHT_HEADERS):
        warn_unused_weights()
    rows = list(table.rows)
    return [
        [
            Entry(text, row[hint_index] if hint_index is not None and group == hinted_group else "")
            for row in rows
            if (text := " ".join(filter(None, (row[index] for index in group))))
        ]
        for group in groups
    ]


def parse_json_table(text: str, columns: Sequence[str], source: str) -> Table:
    """Accept strings, objects with the same keys as a table's headers, or one object from entry to sounds-like."""
    known_headers = {*columns, *DEFAULT_HEADERS, *JSON_HEADERS}
    values = parse_json_values(text, source)
    if len(values) == 1 and text.lstrip().startswith("{"):
        values = _unpack_json_object(values[0], known_headers, source)
    check_entry_count(len(values), source)
    if invalid := [value for value in values if not isinstance(value, str | dict)]:
        raise CoalaError(f"{source} must hold JSON strings or objects, not {str(invalid[0])[:60]}.")
    records = [{normalize_header(k): v for k, v in value.items()} for value in values if isinstance(value, dict)]
    headers = list(dict.fromkeys(key for record in records for key in record)) or [ENTITY_HEADERS[0]]
    if not (entity_key := next((name for name in headers if name in known_headers), None)):
        raise CoalaError(f"{source} has no key 'name' or 'entity', only {headers[:10]}. Name the key with --column.")
    records += [{entity_key: value} for value in values if isinstance(value, str)]
    for record in records:
        if any(isinstance(record.get(key), list | dict) for key in known_headers) or known_headers.isdisjoint(record):
            raise CoalaError(f"{source}: {str(record)[:80]} must have a string under {entity_key!r}.")
    return Table(headers, ([_format_json_cell(record.get(name)) for name in headers] for record in records))


def _unpack_json_object(mapping: dict[str, Any], known_headers: set[str], source: str) -> list[Any]:
    """One object may contain arrays of entries, be a single record, or map each entry to what it sounds like."""
    keys = [key for key, value in mapping.items() if value and normalize_header(key) in known_headers]
    arrays = [
        value
        for key, value in mapping.items()
        if isinstance(value, list) and (key in keys or any(isinstance(item, dict) for item in value))
    ]
    if arrays:
        return [item for array in arrays for item in array]
    if not (keys := [key for key in keys if isinstance(mapping[key], str)]):
        return [_convert_json_pair(key, value, source) for key, value in mapping.items()]
    if len(mapping) > len(keys) and not keys[0].islower():
        raise CoalaError(f'{source}: {keys[0]!r} may be a key or an entry. Use an array: [{{"name": "Okonkwo"}}]')
    return [mapping]


def _convert_json_pair(key: str, value: Any, source: str) -> dict[str, Any]:
    if isinstance(value, list | dict):
        raise CoalaError(
            f"{source}: {key!r} may be an entry or a group of entries. Name a group with --column, "
            'or give what an entry sounds like as a string: {"Nguyen": "win; new yen"}'
        )
    return {"entity": key, "weight" if isinstance(value, int | float) else "sounds like": value}


def _format_json_cell(value: Any) -> str:
    return ";".join(map(format_cell, value)) if isinstance(value, list) else format_cell(value).strip()


def _select_columns(headers: list[str], columns: Sequence[str], source: str) -> list[tuple[int, ...]]:
    """Return the column indices that form each kind of entry: one index, or those of a first and a last name."""

    def find_indices(names: Sequence[str]) -> list[int]:
        return [index for index, name in enumerate(headers) if name in names]

    first = find_indices(FIRST_NAME_HEADERS) or find_indices(["name"])
    last = find_indices(LAST_NAME_HEADERS) or find_indices(["name"])
    full_name = (first[0], last[0]) if len(first) == len(last) == 1 and first != last else ()
    named = find_indices(columns)
    indices = named or find_indices([*ENTITY_HEADERS, *(headers[index] for index in full_name)])
    indices = indices or find_indices(SECONDARY_HEADERS) or find_indices([*DEFAULT_HEADERS, *JSON_HEADERS])
    joined = full_name if set(full_name) <= set(indices) else ()
    groups = [*([joined] if joined else []), *((index,) for index in indices if index not in joined)]
    if len(groups) > 1 and not named:
        raise CoalaError(
            f"{source} has several columns that could be the list: {[headers[index] for index in indices]}. "
            "Choose with --column, which may be repeated."
        )
    return groups
