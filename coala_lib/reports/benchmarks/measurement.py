"""Measurement functions that the benchmarks share."""

import multiprocessing
import os
import resource
import sys
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from typing import Any
from unittest.mock import patch

import pandas as pd
import torch
import transformers

from coala_lib.corpora.splits import Split
from coala_lib.encoders.device import get_device
from coala_lib.entities import ListRecipe
from coala_lib.entities.normalization import normalize_hypothesis
from coala_lib.evaluation.results import BENCH, save_result
from coala_lib.evaluation.timing import measure_seconds
from coala_lib.metrics.word_errors import WordErrors, count_word_errors

type Row = dict[str, Any]

# These limit torch, MKL, oneDNN, numba and CTranslate2 to AVX2.
AVX2_VARIABLES = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "NUMBA_CPU_NAME": "haswell",
    "NUMBA_CPU_FEATURES": "",
    "CT2_FORCE_CPU_ISA": "AVX2",
}


def sample_shared_list(split: Split, size: int) -> list[str]:
    """Return one list for the whole split: its targets, padded to `size` with distractors."""
    text = " ".join(utterance.text for utterance in split)
    targets = split.words.find_targets(text)
    distractor_count = max(0, min(size, len(split.words.rare) - len(targets)))
    return (targets + split.words.sample_list(text, ListRecipe(distractor_count, spoken=False), ""))[:size]


def count_errors(split: Split, texts: Iterable[str]) -> list[WordErrors]:
    pairs = zip(split, texts, strict=True)
    return [count_word_errors(u.text, normalize_hypothesis(text, u.text), split.spoken(u)) for u, text in pairs]


def time_call[Result](function: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    """Return the result of one call, and its duration in seconds."""
    results: list[Result] = []
    (seconds,) = measure_seconds(lambda _: results.append(function(*arguments)), [None], warm_up=False)
    return results[0], seconds


def get_peak_gigabytes(usage: Any = None) -> float:
    """usage: the resource usage of a child process. The default is that of this process."""
    peak = (usage or resource.getrusage(resource.RUSAGE_SELF)).ru_maxrss
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e9


def get_instruction_sets() -> dict[str, dict[str, str]]:
    """Return the environment variables of this machine's instruction set, and of AVX2 if it has a newer one."""
    native = "CUDA" if get_device().type == "cuda" else torch.backends.cpu.get_cpu_capability()
    return {native: {}} | ({"AVX2": AVX2_VARIABLES} if native == "AVX512" else {})


def save_tables(benchmark: object, split_name: str = "test-clean", **tables: pd.DataFrame) -> dict[str, pd.DataFrame]:
    for name, table in tables.items():
        save_result(BENCH, name, table, command="make bench", data=f"LibriSpeech {split_name}", benchmark=benchmark)
    return tables


def run_in_subprocess(function: Callable, *arguments: Any, variables: dict[str, str] | None = None) -> Any:
    """Use a new process with these environment variables, so that no system inherits another's memory or caches."""
    print(f"Running {function.__name__}", file=sys.stderr)
    context = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, variables or {}), ProcessPoolExecutor(1, context, _silence_transformers) as pool:
        return pool.submit(function, *arguments).result()


def _silence_transformers() -> None:
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
