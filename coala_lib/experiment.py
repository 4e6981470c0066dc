"""The entry point of every notebook: a profile, its corpus, and the models that earlier notebooks trained."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, product
from pathlib import Path
from typing import Any

import pandas as pd

from coala_lib.cascade import Cascade
from coala_lib.cascade_training import train_cascade
from coala_lib.corpora.splits import Corpus, Split
from coala_lib.decoding import EditDecoder
from coala_lib.encoders import load_encoder
from coala_lib.entities import NO_LIST, ORACLE, ListRecipe
from coala_lib.errors import CoalaError
from coala_lib.evaluation import evaluate, retrieve, tables
from coala_lib.evaluation.baselines import CtcFilter, KPrompt, SpotterAlone, evaluate_whisper
from coala_lib.evaluation.baselines.ablation import TruncatedCascade
from coala_lib.evaluation.formatting import format_intervals
from coala_lib.evaluation.results import BENCH, get_results_directory, get_tracked_directory, read_results, save_result
from coala_lib.evaluation.runner import Evaluation
from coala_lib.loss_comparison import LossBenchmarkSettings, LossComparison, create_profile_comparison
from coala_lib.phrase_training import train_phrases
from coala_lib.plots.display import configure_output
from coala_lib.profiles import PROFILES, Profile, get_profile
from coala_lib.profiles.presets import SMALL_ENCODER
from coala_lib.ranking import Ranker, Unfiltered
from coala_lib.scorer import PlainScorer
from coala_lib.settings import SpeechLmSettings
from coala_lib.speech_lm import SpeechLm
from coala_lib.speech_lm.prompt_decoding import PromptDecoder
from coala_lib.stage1 import define_speech_lm_run, train_speech_lm
from coala_lib.stage2 import define_scorer_run, loss_study
from coala_lib.storage.paths import BUNDLED_DIRECTORY, get_bundled_run
from coala_lib.storage.runs import Run
from coala_lib.systems import System
from coala_lib.transcribing.recognizer import Recognizer

MAX_CASCADE_UTTERANCES = 5000  # cascade training holds the detections of all its utterances in memory


class Experiment:
    command = "reproduce"
    tracked_results_name = BENCH

    def __init__(self, profile: Profile | str | None = None) -> None:
        self.profile = profile if isinstance(profile, Profile) else get_profile(profile)
        configure_output()

    @cached_property
    def corpus(self) -> Corpus:
        return self.profile.source.load()

    @cached_property
    def speech_lm(self) -> SpeechLm:
        run = define_speech_lm_run(self.corpus.train, self.profile.speech_lm)
        return SpeechLm.load(_require_run(run, "02_stage1_speech_lm"))

    @cached_property
    def cascade_set(self) -> Split:
        return self.corpus.train.sample(MAX_CASCADE_UTTERANCES)

    @cached_property
    def cascade(self) -> Cascade:
        """The cascade without its phrase stage. The first access trains it."""
        return train_cascade(self.speech_lm, self.cascade_set, self.profile.cascade)

    @property
    def scorer_runs(self) -> dict[str, Run]:
        """The runs of the loss study, by loss name."""
        study = loss_study(self.profile.scorer)
        return {name: define_scorer_run(self.speech_lm, self.corpus.train, *pair) for name, pair in study.items()}

    def load_scorer(self, loss_name: str) -> PlainScorer:
        return PlainScorer.load(_require_run(self.scorer_runs[loss_name], "03_stage2_scorer"))

    def editing(self, name: str, ranker: Ranker, threshold: float = 0.0) -> System:
        return System(f"{name} + edit", self.speech_lm, ranker, EditDecoder(), threshold)

    def create_prompt_system(self, name: str, ranker: Ranker, threshold: float = 0.0) -> System:
        decoder = PromptDecoder(self.speech_lm, self.profile.decoding.ctc_weight)
        return System(f"{name} + prompt", self.speech_lm, ranker, decoder, threshold)

    @cached_property
    def default_system(self) -> System:
        """The system that users get. The first access trains the phrase stage, if the profile has one."""
        return Recognizer(self.speech_lm, self.train_for_phrases(), self.profile.decoding.threshold).system

    @cached_property
    def pipeline(self) -> System:
        """The default system without the phrase stage."""
        return self.editing("Cascade", self.cascade, self.profile.decoding.threshold)

    @cached_property
    def spotter(self) -> System:
        return self.editing("Spotter", SpotterAlone(self.corpus.dev.words, self.profile.cascade.beam))

    @property
    def pool_recipe(self) -> ListRecipe:
        """The list of every rare word."""
        return ListRecipe(len(self.corpus.dev.words.rare))

    @cached_property
    def recipes(self) -> list[ListRecipe]:
        """The lists with which the test splits are evaluated."""
        incomplete = (ListRecipe(self.profile.usual_size, fraction) for fraction in (0.5, False))
        return [NO_LIST, ORACLE, *map(ListRecipe, self.profile.list_sizes), self.pool_recipe, *incomplete]

    def create_ablation_systems(self) -> list[System]:
        """Return systems with the cascade's first stage, its first two, and so on, and then the default system."""
        cascade = self.cascade
        truncated = [self.editing(f"Up to {stage}", TruncatedCascade(cascade, stage)) for stage in cascade.stages[:-1]]
        return [*truncated, self.default_system]

    def train_with_scorer(self) -> list[System]:
        """Train a cascade with COALA's scorer as its last stage, if profile.cascade_scorer is set."""
        if (schedule := self.profile.cascade_scorer) is None:
            return []
        cascade = train_cascade(self.speech_lm, self.cascade_set, replace(self.profile.cascade, schedule=schedule))
        return [self.editing("With COALA's scorer", cascade)]

    def train_for_phrases(self) -> Cascade:
        """Return the cascade, with a phrase stage if profile.commands is set."""
        if (commands := self.profile.commands) is None:
            return self.cascade
        return train_phrases(
            self.speech_lm, self.cascade, commands.build_train_sets(self.corpus.train), commands.schedule
        )

    def train_whisper_route(self) -> list[System]:
        """Train both stages on a Whisper encoder and unaugmented audio, if profile.whisper is set."""
        if (route := self.profile.whisper) is None:
            return []
        train_set = self.corpus.train.select_unaugmented() or self.corpus.train
        speech_lm = train_speech_lm(train_set, route.speech_lm)
        cascade = train_cascade(speech_lm, train_set, route.cascade)
        return [System("Whisper cascade + edit", speech_lm, cascade, EditDecoder(), self.profile.decoding.threshold)]

    def load_recognizer(self) -> Recognizer:
        """Return a recognizer that needs no training. It uses Parakeet only if the profile does."""
        settings = self.profile.speech_lm
        if settings.encoder == SpeechLmSettings.encoder:
            return Recognizer.load()
        if not load_encoder(settings.encoder, settings.pieces).has_ctc_head:
            settings = SpeechLmSettings(SMALL_ENCODER)
        return Recognizer(SpeechLm.create_untrained(settings), Cascade.load(get_bundled_run("cascade")))

    def loss_comparison(self) -> LossComparison:
        """Start from the bundled stage 1, or from notebook 2's if the profile has another encoder.

        The unmodified librispeech profile uses the data and settings of the loss benchmark, whose runs are stored.
        """
        if self.profile == PROFILES["librispeech"]:
            return LossBenchmarkSettings().create_comparison()
        is_bundled = self.profile.speech_lm.encoder == SpeechLmSettings.encoder
        speech_lm = SpeechLm.load(get_bundled_run("speech-lm")) if is_bundled else self.speech_lm
        return create_profile_comparison(self.profile, self.corpus, speech_lm)

    def load_prompt_baselines(self) -> Iterator[System]:
        """Yield the systems that select entities for the speech LM's prompt, loading one scorer at a time."""
        decoder = PromptDecoder(self.speech_lm, self.profile.decoding.ctc_weight, whole_list=True)
        yield System("Whole list + prompt", self.speech_lm, Unfiltered(), decoder)
        yield self.create_prompt_system("CTC-Filter", CtcFilter(self.corpus.dev.words))
        yield self.create_prompt_system("K-Prompt", KPrompt())
        for loss_name in self.scorer_runs:
            yield self.create_prompt_system(f"Plain {loss_name}", self.load_scorer(loss_name))

    def evaluate_baselines(self) -> list[Evaluation]:
        """Evaluate the default system and the slower ones, on the same test subsets and lists."""
        subsets, recipe, default = self.get_test_subsets(), ListRecipe(self.profile.plain_size), self.default_system
        cascade_prompt = self.create_prompt_system("Cascade", default.ranker, default.threshold)
        conditions = chain(
            product([default, self.spotter, cascade_prompt], [NO_LIST, recipe]),
            [(self.create_prompt_system("Unfiltered", Unfiltered()), ORACLE)],
            ((system, recipe) for system in self.load_prompt_baselines()),
        )
        rows = [evaluate(system, subset, list_recipe) for system, list_recipe in conditions for subset in subsets]
        if whisper := self.profile.prompted_whisper:
            rows += [row for subset in subsets for row in evaluate_whisper(whisper, subset, recipe)]
        return rows

    def measure_calibration(self) -> pd.DataFrame:
        """Pool the default system's confidences over lists with all, half and none of the test splits' targets."""
        recipes = [ListRecipe(self.profile.usual_size, fraction) for fraction in (True, 0.5, False)]
        conditions = product(self.corpus.tests, recipes)
        retrievals = (retrieve(self.speech_lm, self.default_system.ranker, *pair) for pair in conditions)
        return tables.measure_calibration(self.default_system, retrievals)

    def get_command_splits(self) -> list[Split]:
        """Return the test commands in each condition, and unrelated test speech with the commands' lists."""
        if (commands := self.profile.commands) is None:
            return []
        splits, speech = commands.build_measured_splits("test"), self.corpus.tests[-1].take_every(self.profile.stride)
        return [*splits, replace(speech, name=f"{speech.name}, off topic", words=splits[0].words)]

    def get_paper_conditions(self) -> list[tuple[Split, ListRecipe]]:
        """Return the splits and lists on which the paper's slow system is evaluated."""
        sizes = self.profile.paper_sizes or (self.profile.plain_size,)
        recipes = NO_LIST, *map(ListRecipe, sizes), ListRecipe(sizes[0], spoken=False)
        splits = self.corpus.tests if self.profile.paper_sizes else self.corpus.tests[:1]
        return [(split.take_every(self.profile.stride), recipe) for split in splits for recipe in recipes]

    def get_test_subsets(self) -> list[Split]:
        """Return the fixed subset of each test split on which slow systems are compared."""
        return [split.take_every(self.profile.stride).sample(self.profile.sample) for split in self.corpus.tests]

    def get_results_name(self, profile_directory: str) -> str:
        """Return the subdirectory of reports/ in which this class stores a profile's tables."""
        return profile_directory

    def save_table(self, name: str, table: pd.DataFrame, **provenance: Any) -> pd.DataFrame:
        """Store a table with its provenance, for the reports, and return it."""
        defaults = {"command": f"make {self.command} PROFILE={self.profile.name}", "data": self.corpus.description}
        results_name = self.get_results_name(self.profile.directory_name)
        save_result(results_name, name, table, **(defaults | provenance), profile=self.profile)
        return table

    def load_table(self, name: str) -> pd.DataFrame:
        """Return a table that this profile stored, or else the tracked one, and print which it is."""
        local = read_results(get_results_directory(self.get_results_name(self.profile.directory_name)))
        result = local.get(name) or read_results(get_tracked_directory(self.tracked_results_name))[name]
        print(f"From {'your' if name in local else 'the stored'} run of `{result['command']}`.")
        return result["table"]


class BundledExperiment(Experiment):
    """A profile's data with the package's DPD scorer and the speech LM that it was trained on."""

    @cached_property
    def speech_lm(self) -> SpeechLm:
        return SpeechLm.load(BUNDLED_DIRECTORY / self.scorer_runs["DPD"].record["speech_lm"])

    @property
    def scorer_runs(self) -> dict[str, Run]:
        return {"DPD": Run(get_bundled_run("scorer"))}

    def save_table(self, name: str, table: pd.DataFrame, **provenance: Any) -> pd.DataFrame:
        return super().save_table(name, table, bundled_weights=self.scorer_runs["DPD"].name, **provenance)


def open_trained_experiment(profile: Profile | str | None = None) -> Experiment:
    """Use the runs of notebooks 2 and 3 if all are finished, or else the bundled weights. Print which are used."""
    experiment = Experiment(profile)
    speech_lm_run = define_speech_lm_run(experiment.corpus.train, experiment.profile.speech_lm)
    source = f"notebooks 2 and 3 with the {experiment.profile.name} profile"
    if speech_lm_run.finished and all(run.finished for run in experiment.scorer_runs.values()):
        print(f"Using your weights, from {source}:")
    else:
        print(f"Using the shipped weights, since you have not run {source}:")
        experiment = BundledExperiment(experiment.profile)
    speech_lm = experiment.speech_lm
    print(f"{speech_lm.run.name} and {experiment.scorer_runs['DPD'].name}, on the encoder {speech_lm.settings.encoder}")
    return experiment


def compare_with_paper(name: str, measure: str, lists: Sequence[str] = ()) -> pd.DataFrame:
    """Return `measure` from the stored benchmark `name`, with its 95% interval, beside the paper's figure.

    lists: the names of the biasing lists to include; by default all.
    """
    result = read_results(get_tracked_directory(BENCH))[name]
    print(f"Ours is from `{result['command']}`, on LibriSpeech.")
    table = format_intervals(result["table"])
    is_published = table["published"].notna() & (table.get("system", "COALA") == "COALA")  # other rows are controls
    table["published"] = table["published"].map("{:.2f}".format, na_action="ignore").where(is_published, "")
    table = table[table["list"].isin(lists)] if lists else table
    columns = ["system", "split", "list", "utterances", measure, "published"]
    return table.filter(columns).rename(columns={measure: "ours"}).reset_index(drop=True)


def _require_run(run: Run, notebook: str) -> Path:
    if not run.finished:
        raise CoalaError(f"Run notebooks/{notebook}.ipynb first, with the same profile and settings.")
    return run.folder
