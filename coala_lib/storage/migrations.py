"""Convert records and weights of earlier format versions as they are read. Files on disk are never changed."""

from pathlib import Path
from typing import Any

import torch.nn.functional as F
from torch import Tensor

from coala_lib.errors import CoalaError
from coala_lib.storage.files import read_json

FORMAT_VERSION = 5
# A version-1 cascade lacks these stages and the last 16 lexical features, and describes a phrase by all its words.
_SKIPPED = {"steps": 0, "batch_size": 1, "learning_rate": 0.0}
_VERSION_1_SETTINGS = dict.fromkeys(("coverage", "sound", "context", "confidence"), _SKIPPED) | {
    "phrase_share": 0.0,
    "common_weight": 1.0,
    "lead": 0.0,
    "features": {"trims_phrases": False},
    "verifier": {"rescores_exact_matches": True, "min_rescoring_log_odds": float("-inf")},
}
_VERSION_1_MISSING_FEATURE_COUNT = 16
# A prefix of weights' names up to version 4: the prefix that replaces it.
_VERSION_4_PREFIXES = {"frontend.rivals.": "frontend.posterior_projection.", "weigh.": "base_mlp."}


def _is_version_1_cascade(record: dict[str, Any]) -> bool:
    return record["format_version"] == 1 and record.get("kind") == "cascade"


def read_record(path: Path) -> dict[str, Any]:
    """Read a run.json or a result table of any format version up to FORMAT_VERSION."""
    record = read_json(path)
    if record["format_version"] > FORMAT_VERSION:
        raise CoalaError(f"{path} has format version {record['format_version']}. Upgrade COALA to open it.")
    return record | {"settings": record["settings"] | _VERSION_1_SETTINGS} if _is_version_1_cascade(record) else record


def migrate_weights(record: dict[str, Any], weights: dict[str, Tensor]) -> dict[str, Tensor]:
    """Rename weights, and give zero weight to features that the run was not trained with. No score changes."""
    if _is_version_1_cascade(record):
        weights = weights | {"weigh.0.weight": F.pad(weights["weigh.0.weight"], (0, _VERSION_1_MISSING_FEATURE_COUNT))}
    for old, new in _VERSION_4_PREFIXES.items() if record["format_version"] <= 4 else ():
        weights = {new + name.removeprefix(old) if name.startswith(old) else name: w for name, w in weights.items()}
    return weights
