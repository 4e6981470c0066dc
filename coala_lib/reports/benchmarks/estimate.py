"""Estimate the cost of a profile's training from a few of its steps on this machine."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import pandas as pd
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from coala_lib.corpora.librispeech import StandardLibriSpeech, is_downloaded, load_split
from coala_lib.encoders import load_encoder
from coala_lib.encoders.audio import SAMPLE_RATE_HZ
from coala_lib.encoders.cache import EncoderCache
from coala_lib.errors import CoalaError
from coala_lib.evaluation.results import BENCH, save_result
from coala_lib.losses import dpd_loss
from coala_lib.profiles import Profile
from coala_lib.reports.benchmarks.measurement import Row, time_call
from coala_lib.settings import Schedule
from coala_lib.stage1 import train_speech_lm
from coala_lib.stage2 import train_scorer
from coala_lib.storage.runs import Run

# Split: (utterance count, hours).
TRAINING_SPLITS = {
    "train-clean-5": (1_519, 5.3),
    "train-clean-100": (28_539, 100.6),
    "train-clean-360": (104_014, 363.6),
    "train-other-500": (148_688, 496.7),
}
SAMPLE_SIZE = 4


class _OperatorCounter(TorchDispatchMode):
    """Counts the operators other than views. On a GPU, each is a kernel launch."""

    count = 0

    def __torch_dispatch__(self, operator: Any, types: Any, arguments: Any = (), options: Any = None) -> Any:
        self.count += not operator.is_view
        return operator(*arguments, **(options or {}))


def save_estimate(profile: Profile) -> None:
    command = f"coala estimate --profile {profile.name} --encoder {profile.speech_lm.encoder}"
    table = estimate_cost(profile)
    save_result(BENCH, "estimate", table, command=command, data=f"LibriSpeech {_select_split()}", profile=profile)


def estimate_cost(profile: Profile) -> pd.DataFrame:
    """Return a row for each job, with its `passes` over an utterance and the cost of one. Nothing is left on disk."""
    source = profile.source
    if not isinstance(source, StandardLibriSpeech) or not TRAINING_SPLITS.keys() >= set(source.train):
        raise CoalaError("An estimate is for a profile that trains on LibriSpeech's training splits, such as `paper`.")
    utterance_count, hours = map(sum, zip(*(TRAINING_SPLITS[name] for name in source.train), strict=True))
    sample = load_split(_select_split()).sample(SAMPLE_SIZE)
    waveforms, settings = [utterance.load_waveform() for utterance in sample], profile.speech_lm
    with TemporaryDirectory() as directory, patch.dict(os.environ, COALA_HOME=directory):
        cache = EncoderCache(load_encoder(settings.encoder, settings.pieces))
        cache.encoder.encode(waveforms[:1])
        operations = _count_operations(lambda: None, lambda: cache.encoder.encode(waveforms[:1]))
        _, seconds = time_call(cache.fill, sample.utterances)
        rows = [{"job": "Encoding", "passes": utterance_count, "seconds": seconds / SAMPLE_SIZE} | operations]
        cache_bytes = sum(path.stat().st_size for path in Path(directory, "features").rglob("*") if path.is_file())

        def train_stage1(schedule: Schedule) -> Run:
            return train_speech_lm(sample, replace(settings, schedule=schedule)).run

        rows.append(_measure_training("Stage 1", settings.schedule, utterance_count, train_stage1))
        speech_lm = train_speech_lm(sample, replace(settings, schedule=Schedule(1, 1, 0.0)))

        def train_stage2(schedule: Schedule) -> Run:
            return train_scorer(speech_lm, sample, dpd_loss, replace(profile.scorer, probes=0, schedule=schedule)).run

        rows.append(_measure_training("Stage 2, one loss", profile.scorer.schedule, utterance_count, train_stage2))
    table = pd.DataFrame(rows)
    gigabytes = cache_bytes / (sum(map(len, waveforms)) / SAMPLE_RATE_HZ) * hours * 3600 / 1e9
    return table.assign(hours=table["passes"] * table["seconds"] / 3600, gigabytes=[gigabytes, None, None])


def _select_split() -> str:
    """Return a training split that is already downloaded, or else the smallest."""
    return max(TRAINING_SPLITS, key=is_downloaded)


def _measure_training(job: str, schedule: Schedule, utterance_count: int, train: Callable[[Schedule], Run]) -> Row:
    """Each step uses the whole sample, in micro-batches of the schedule's size. The first step is a warm-up."""
    parts = max(1, SAMPLE_SIZE * schedule.parts // schedule.batch_size)
    one, two, three = (Schedule(steps, SAMPLE_SIZE, 0.0, parts=parts) for steps in (1, 2, 3))
    operations = _count_operations(lambda: train(one), lambda: train(two))
    costs = {"seconds": train(three).history["seconds"][1:].mean()} | operations
    row = {"job": job, "passes": schedule.count_steps(utterance_count) * schedule.batch_size}
    return row | {name: cost / SAMPLE_SIZE for name, cost in costs.items()}


def _count_operations(baseline: Callable[[], object], function: Callable[[], object]) -> dict[str, float]:
    """Return the operations of `function` minus those of `baseline`, which cancels their common setup."""
    counts = []
    for call in (baseline, function):
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as flops, _OperatorCounter() as operators:
            call()
        counts.append((flops.get_total_flops() / 1e9, operators.count))
    return {"gigaflops": counts[1][0] - counts[0][0], "operators": counts[1][1] - counts[0][1]}
