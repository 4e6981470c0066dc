"""Notebook 6's measurements on the test splits, with the CTC backend's shipped weights and no training."""

from dataclasses import replace
from functools import cached_property
from itertools import product, starmap
from typing import Any

import pandas as pd

from coala_lib.cascade import Cascade
from coala_lib.corpora.librispeech import REFERENCE_CHECKSUMS, load_published_split
from coala_lib.corpora.splits import Corpus
from coala_lib.entities import NO_LIST, ListRecipe
from coala_lib.evaluation import evaluate, harm, retrieve, tables
from coala_lib.evaluation.baselines import evaluate_encoder
from coala_lib.evaluation.baselines.ablation import TruncatedCascade
from coala_lib.evaluation.phrase_errors import count_phrase_errors
from coala_lib.evaluation.results import BENCH, save_result
from coala_lib.experiment import BundledExperiment
from coala_lib.profiles import PROFILES, Profile
from coala_lib.storage.paths import get_bundled_run

PROFILE = replace(PROFILES["librispeech"], list_sizes=(500, 1000, 5000))
WRONG_AUDIO_UTTERANCES = 60


class CascadeBenchmark(BundledExperiment):
    def __init__(self, profile: Profile = PROFILE) -> None:
        super().__init__(profile)

    @cached_property
    def corpus(self) -> Corpus:
        """The test splits are those of `make benchmark`, so that the two share their cached rankings."""
        return replace(self.profile.source.load(), tests=tuple(map(load_published_split, REFERENCE_CHECKSUMS)))

    @cached_property
    def cascade(self) -> Cascade:
        return Cascade.load(get_bundled_run("cascade"))

    def train_for_phrases(self) -> Cascade:
        return self.cascade

    def run(self) -> None:
        """A second call resumes from the caches."""
        self.measure_recognition()
        self.save_table("calibration", self.measure_calibration())
        self.measure_whole_pool()
        self.measure_retrieval()
        self.measure_stages()
        self.measure_commands()
        self.save_table("baselines", tables.tabulate_recognition(self.evaluate_baselines()))

    def measure_recognition(self) -> None:
        tests, systems = self.corpus.tests, [self.default_system, self.spotter]
        recipes = [recipe for recipe in self.recipes if recipe != self.pool_recipe]
        rows = [*starmap(evaluate, product(systems, tests, recipes)), *evaluate_encoder(self.speech_lm.features, tests)]
        self.save_table("recognition", tables.tabulate_recognition(rows))

    def measure_whole_pool(self) -> None:
        """Each recipe is evaluated on all its utterances in turn, so the list of the whole pool stays compiled."""
        subsets = [split.take_every(self.profile.stride) for split in self.corpus.tests]
        conditions = product([self.default_system, self.spotter], subsets, [NO_LIST, self.pool_recipe])
        self.save_table("whole_pool", tables.tabulate_recognition(starmap(evaluate, conditions)))

    def measure_retrieval(self) -> None:
        profile, tests, scorer = self.profile, self.corpus.tests, self.load_scorer("DPD")
        retrievals = [
            ("Cascade", retrieve(self.speech_lm, self.cascade, split, ListRecipe(size)))
            for size in profile.list_sizes
            for split in tests
        ]
        subset = tests[0].with_entities().sample(WRONG_AUDIO_UTTERANCES)
        for split in (subset, subset.with_wrong_audio()):
            retrievals.append(("Plain DPD", retrieve(self.speech_lm, scorer, split, ListRecipe(profile.plain_size))))
        self.save_table("retrieval", tables.tabulate_retrieval(retrievals))

    def measure_stages(self) -> None:
        """The phrase stage changes no score of a single word, so "Up to context" would repeat the default system."""
        systems = [system for system in self.create_ablation_systems() if not system.name.startswith("Up to context")]
        sweeps = [(self.spotter, harm.SPOTTER_THRESHOLDS), *((system, harm.CASCADE_THRESHOLDS) for system in systems)]
        curves = harm.sweep_thresholds(sweeps, self.corpus.tests, self.profile.usual_size)
        self.save_table("harm_curves", harm.tabulate_curves(curves))
        self.save_table("equal_harm", harm.compare_at_equal_harm(curves))

    def measure_commands(self) -> None:
        threshold = self.default_system.threshold
        without_phrases = self.editing("Without phrases", TruncatedCascade(self.cascade, "context"), threshold)
        systems = without_phrases, self.editing("With phrases", self.cascade, threshold)
        table = count_phrase_errors(systems, self.get_command_splits())
        self.save_table("commands", table, data="Synthetic commands, and LibriSpeech for the off-topic row")

    def save_table(self, name: str, table: pd.DataFrame, **provenance: Any) -> pd.DataFrame:
        runs = [self.speech_lm.run.name, self.cascade.run.name, self.scorer_runs["DPD"].name]
        details = {"command": "coala bench --only cascade", "data": self.corpus.description, "runs": runs}
        save_result(BENCH, f"cascade_{name}", table, **(details | provenance), profile=self.profile)
        return table
