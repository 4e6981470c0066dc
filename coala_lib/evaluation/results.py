"""Result tables as JSON, each with the command, data, settings, versions and machine that produced it."""

import json
from pathlib import Path
from typing import Any

import pandas as pd

from coala_lib.storage.files import write_json
from coala_lib.storage.migrations import read_record
from coala_lib.storage.paths import PROJECT_DIRECTORY
from coala_lib.training.provenance import get_provenance

REPORTS_DIRECTORY = PROJECT_DIRECTORY / "reports"
# The benchmarks' results are stored like a profile's, under this name.
BENCH = "bench"


def get_comparison_name(profile: str) -> str:
    """Return the subdirectory of reports/ for a profile's `make compare` results."""
    return f"{profile}/compare"


# The only comparison whose results are tracked.
COMPARISON = get_comparison_name("librispeech")


def get_results_directory(profile: str) -> Path:
    """Return the directory that the notebooks write to. Git ignores it."""
    return REPORTS_DIRECTORY / profile / "results"


def get_tracked_directory(profile: str) -> Path:
    return REPORTS_DIRECTORY / "results" / profile


def save_result(profile: str, name: str, table: pd.DataFrame, /, **provenance: Any) -> None:
    rows = json.loads(table.to_json(orient="records", double_precision=4))
    write_json(get_results_directory(profile) / f"{name}.json", get_provenance() | provenance | {"rows": rows})


def read_results(directory: Path) -> dict[str, dict[str, Any]]:
    """Return each stored result by name, with its rows as a data frame under "table"."""
    records = {path.stem: read_record(path) for path in sorted(directory.glob("*.json"))}
    return {name: record | {"table": pd.DataFrame(record["rows"])} for name, record in records.items()}
