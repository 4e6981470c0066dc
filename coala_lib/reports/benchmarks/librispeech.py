"""The shipped weights on the LibriSpeech rare-word benchmark of Le et al. 2021."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from coala_lib.corpora.librispeech import REFERENCE_CHECKSUMS, LibriSpeech, load_published_split, load_split
from coala_lib.corpora.splits import Split
from coala_lib.entities import NO_LIST, ListRecipe
from coala_lib.evaluation.harm import compute_added_errors
from coala_lib.evaluation.results import BENCH, get_results_directory, save_result
from coala_lib.evaluation.runner import Evaluation, decode_retrieval, precompute_rankings, retrieve
from coala_lib.evaluation.tables import tabulate_recognition
from coala_lib.metrics.bootstrap import compute_interval
from coala_lib.storage.files import write_bytes
from coala_lib.systems import System
from coala_lib.transcribing.recognizer import Recognizer

DEFAULT, RECALL_FIRST = "default", "recall-first"


@dataclass(frozen=True)
class LibriSpeechBenchmark:
    """sizes: the distractor counts on the whole test sets. harm_size: the count at which harm is measured.
    subset_sizes, subset_utterances: the distractor counts and the utterances of each test set for both backends.
    dev_clean_utterances: the number that join dev-other's held-out speakers as the dev data.
    thresholds, max_dev_harm: the candidates and the constraint for the recall-first threshold.
    """

    sizes: tuple[int, ...] = (100, 500, 1000, 5000)
    harm_size: int = 1000
    subset_sizes: tuple[int, ...] = (100, 1000)
    subset_utterances: int = 300
    dev_clean_utterances: int = 400
    thresholds: tuple[float, ...] = (-0.5, -1, -1.5, -2, -2.5, -3, -3.5, -4, -5, -6)
    max_dev_harm: float = 0.5

    def run(self) -> None:
        """Store the tables and write the hypothesis files. A second call resumes from the caches."""
        self.measure_test_sets()
        self.compare_backends()

    def measure_test_sets(self) -> None:
        """Select the CTC backend's recall-first threshold on dev data, and then measure the whole test sets."""
        system = load_system("ctc")
        self.save_table("librispeech_dev", sweep := self.sweep_dev_thresholds(system), [system])
        thresholds = {DEFAULT: system.threshold, RECALL_FIRST: self.select_threshold(sweep)}
        splits = map(load_published_split, REFERENCE_CHECKSUMS)
        tables = [self.measure_split(system, split, self.sizes, thresholds, "whole") for split in splits]
        self.save_table("librispeech", pd.concat(tables), [system])

    def compare_backends(self) -> None:
        systems = list(map(load_system, ("ctc", "transducer")))
        splits = [load_published_split(name).sample(self.subset_utterances) for name in REFERENCE_CHECKSUMS]
        tables = [
            self.measure_split(system, split, self.subset_sizes, {DEFAULT: system.threshold}, "subset")
            for system in systems
            for split in splits
        ]
        self.save_table("librispeech_subset", pd.concat(tables), systems)

    def sweep_dev_thresholds(self, system: System) -> pd.DataFrame:
        clean, (_, held_out) = load_split("dev-clean"), LibriSpeech().partition_dev_other()
        dev = Split("dev", clean.sample(self.dev_clean_utterances).utterances + held_out, clean.words)
        return self.measure_split(system, dev, [self.harm_size], {str(value): value for value in self.thresholds})

    def select_threshold(self, sweep: pd.DataFrame) -> float:
        """Return the threshold with the lowest B-WER among those within `max_dev_harm`. A tie goes to the higher."""
        rows = sweep[sweep["list"] == ListRecipe(self.harm_size).name].sort_values("threshold", ascending=False)
        eligible = rows[(rows["harm"] <= self.max_dev_harm) | (rows["threshold"] == max(self.thresholds))]
        return float(eligible["threshold"].iloc[eligible["b_wer"].argmin()])

    def measure_split(
        self, system: System, split: Split, sizes: Sequence[int], thresholds: Mapping[str, float], directory: str = ""
    ) -> pd.DataFrame:
        """Return a row for each threshold and list. `harm` depends only on the threshold.

        directory: the subdirectory for the references and the hypotheses. If it is empty, no file is written.
        """
        recipes = [NO_LIST, *map(ListRecipe, sizes), ListRecipe(self.harm_size, spoken=False)]
        precompute_rankings(system.speech_lm, [system.ranker], split, recipes)
        evaluations: dict[str, list[Evaluation]] = {name: [] for name in thresholds}
        for recipe in recipes:
            retrieval = retrieve(system.speech_lm, system.ranker, split, recipe)
            for name, threshold in thresholds.items():
                evaluations[name].append(
                    evaluation := decode_retrieval(replace(system, threshold=threshold), retrieval)
                )
                if directory:
                    suffix = f"biasing_{recipe.distractors}{'' if recipe.spoken else '_none_spoken'}"
                    stem = f"{split.name}.{system.name}.{'no_list' if recipe == NO_LIST else f'{name}.{suffix}'}"
                    write_rows(f"{directory}/hyp/{stem}.tsv", ((o.id, o.hypothesis) for o in evaluation.outputs))
        if directory:
            rows = ((u.id, u.text, json.dumps(split.spoken(u))) for u in split)
            write_rows(f"{directory}/ref/{split.name}.tsv", rows)
        return pd.concat(
            tabulate_recognition(group).assign(
                threshold_name=name,
                threshold=thresholds[name],
                **compute_interval("harm", compute_added_errors(group[0], group[-1:])[:, 0]),
            )
            for name, group in evaluations.items()
        )

    def save_table(self, name: str, table: pd.DataFrame, systems: Sequence[System]) -> None:
        runs = {system.name: system.ranker.key for system in systems}
        save_result(BENCH, name, table, command="make benchmark", data="LibriSpeech", benchmark=self, runs=runs)


def load_system(backend: str) -> System:
    return replace(Recognizer.load(backend=backend).system, name=backend)


def write_rows(relative_path: str, rows: Iterable[Sequence[str]]) -> None:
    """Write a TSV file under reports/bench/librispeech."""
    path = get_results_directory(BENCH).with_name("librispeech") / relative_path
    write_bytes(path, "".join("\t".join(row) + "\n" for row in rows).encode())
