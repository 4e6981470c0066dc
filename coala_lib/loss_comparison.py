"""Compare a custom loss with the paper's four, over the same seeds, batches and lists."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from coala_lib.corpora.librispeech import LibriSpeech, load_split
from coala_lib.corpora.splits import Corpus, Split
from coala_lib.entities import ListRecipe
from coala_lib.errors import CoalaError
from coala_lib.evaluation.results import BENCH, get_tracked_directory, read_results
from coala_lib.evaluation.runner import Retrieval, retrieve, select_misrecognized
from coala_lib.losses import Loss
from coala_lib.metrics.bootstrap import RESAMPLES, compute_interval, resample_ratios
from coala_lib.profiles import Profile
from coala_lib.settings import CoalaBackendSettings, ScorerSettings
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage2 import plan_seed_study, train_scorer
from coala_lib.storage.fingerprints import fingerprint
from coala_lib.storage.paths import get_bundled_run
from coala_lib.storage.runs import Run
from coala_lib.training.function_identity import describe_function

BASELINES_TABLE = "loss_baselines"
DEFAULT_SEED_COUNT = 3
# Ranking is fast compared with training the runs, so a small profile.sample would only widen the intervals.
MIN_SAMPLE_SIZE = 50
METRICS = {"Recall#5": lambda ranks: 100.0 * (ranks <= 5), "mean rank": lambda ranks: ranks}

type StudyKey = tuple[str, int]  # (loss name, seed)


@dataclass(frozen=True)
class LossComparison:
    """A table of *ranks* has a row for each loss, seed and target entity of the sample.

    results_name: the subdirectory of reports/results that may hold the baselines.
    sample_size: the number of misrecognized utterances of `dev_set` to rank, or None to rank all its utterances.
    """

    speech_lm: SpeechLm
    train_set: Split
    dev_set: Split
    study: Mapping[StudyKey, tuple[Loss, ScorerSettings]]
    recipe: ListRecipe
    results_name: str
    sample_size: int | None = None

    @property
    def seed_count(self) -> int:
        return len({seed for _, seed in self.study})

    @cached_property
    def conditions(self) -> str:
        """The fingerprint of the baselines' inputs. It excludes audio, since synthetic speech varies by machine."""
        texts = [[(u.id, u.text) for u in split] for split in (self.train_set, self.dev_set)]
        study = [(key, describe_function(loss), settings) for key, (loss, settings) in self.study.items()]
        return fingerprint(self.speech_lm.run.name, texts, self.dev_set.words.key, study, self.recipe)

    @cached_property
    def sample(self) -> Split:
        """The dev utterances to rank. If the baselines are stored, they are the ones that those ranked."""
        if self.stored is not None:
            ids = set(self.stored["utterance"])
            return self.dev_set.with_utterances(u for u in self.dev_set if u.id in ids)
        if self.sample_size is None:
            return self.dev_set
        return select_misrecognized(self.speech_lm, self.dev_set).sample(self.sample_size)

    @cached_property
    def stored(self) -> pd.DataFrame | None:
        """The ranks in reports/results, if their `conditions` equal these."""
        result = read_results(get_tracked_directory(self.results_name)).get(BASELINES_TABLE)
        return result["table"] if result and result["conditions"] == self.conditions else None

    def baselines(self) -> pd.DataFrame:
        """Return the ranks of the paper's losses: the stored ones, or else newly trained ones."""
        if self.stored is not None:
            return self.stored
        return tabulate_ranks(self.train_and_retrieve(self.study)[1])

    def train(self, loss: Loss, name: str = "Yours", seeds: int | None = None) -> pd.DataFrame:
        """Train a scorer for each seed, with DPD's settings and `loss`, and return the ranks."""
        if not 1 <= (seeds := self.seed_count if seeds is None else seeds) <= self.seed_count:
            raise CoalaError(f"seeds must be from 1 to {self.seed_count}, the baselines' seed count, not {seeds}.")
        study = {(name, seed): (loss, self.study["DPD", seed][1]) for seed in range(seeds)}
        return tabulate_ranks(self.train_and_retrieve(study)[1])

    def train_and_retrieve(
        self, study: Mapping[StudyKey, tuple[Loss, ScorerSettings]]
    ) -> tuple[dict[StudyKey, Run], dict[StudyKey, Retrieval]]:
        """Return the run of each configuration, and its rankings of the sample."""
        runs, retrievals = {}, {}
        for key, (loss, settings) in study.items():
            scorer = train_scorer(self.speech_lm, self.train_set, loss, settings)
            runs[key], retrievals[key] = scorer.run, retrieve(self.speech_lm, scorer, self.sample, self.recipe)
        return runs, retrievals


def create_profile_comparison(profile: Profile, corpus: Corpus, speech_lm: SpeechLm) -> LossComparison:
    """Compare short runs of profile.scorer, on misrecognized dev utterances."""
    settings = profile.seed_study
    study = plan_seed_study(profile.scorer, settings.seeds or DEFAULT_SEED_COUNT, settings.steps)
    recipe, sample_size = ListRecipe(settings.list_size), max(profile.sample, MIN_SAMPLE_SIZE)
    return LossComparison(speech_lm, corpus.train, corpus.dev, study, recipe, profile.name, sample_size)


@dataclass(frozen=True)
class LossBenchmarkSettings:
    """The bundled scorer's recipe with shorter schedules. dev_utterances: before those with no target are dropped."""

    seeds: int = 3
    text_steps: int = 160
    audio_steps: int = 80
    train_utterances: int = 320
    dev_utterances: int = 400
    distractors: int = 100
    probes: int = 24

    def plan_study(self, base: ScorerSettings) -> dict[StudyKey, tuple[Loss, ScorerSettings]]:
        base = replace(base, text_warmup=replace(base.text_warmup, steps=self.text_steps), validations=0)
        study = plan_seed_study(base, self.seeds, self.audio_steps)
        return {key: (loss, replace(settings, probes=self.probes)) for key, (loss, settings) in study.items()}

    def create_comparison(self) -> LossComparison:
        train_set = LibriSpeech().load().train.select_difficult(self.train_utterances)
        dev_set = load_split("dev-clean").sample(self.dev_utterances).with_entities()
        speech_lm, study = SpeechLm.load(get_bundled_run("speech-lm")), self.plan_study(CoalaBackendSettings().scorer)
        return LossComparison(speech_lm, train_set, dev_set, study, ListRecipe(self.distractors), BENCH)


def tabulate_ranks(retrievals: Mapping[StudyKey, Retrieval]) -> pd.DataFrame:
    """`rank` counts only the distractors above a target, so that the other positives do not lower it."""
    rows = [
        (name, seed, item.utterance.id, entity, rank - index)
        for (name, seed), retrieval in retrievals.items()
        for item in retrieval.ranked
        for index, (entity, rank) in enumerate(sorted(item.ranks.items(), key=lambda pair: pair[1]))
    ]
    return pd.DataFrame(rows, columns=["loss", "seed", "utterance", "entity", "rank"])


def summarize_by_seed(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return each metric for each loss and seed."""
    measured = ranks.assign(**{name: metric(ranks["rank"]) for name, metric in METRICS.items()})
    return measured.groupby(["loss", "seed"], sort=False)[list(METRICS)].mean().reset_index()


def paired(yours: pd.DataFrame, baselines: pd.DataFrame) -> pd.DataFrame:
    """Return each metric of `yours` minus each baseline's, with a 95% bootstrap interval over utterances and seeds."""
    pairs = baselines.merge(yours, on=["seed", "utterance", "entity"], suffixes=("", "_yours"), validate="m:1")
    if len(pairs) != len(yours) * baselines["loss"].nunique():
        raise CoalaError("yours and baselines must have the same seeds and utterances. Use one LossComparison.")
    seed_count = pairs["seed"].nunique()
    draws = np.random.default_rng(1).multinomial(seed_count, [1 / seed_count] * seed_count, RESAMPLES)
    seed_weights = np.vstack([np.ones(seed_count), draws]) / seed_count
    rows = []
    for name, metric in METRICS.items():
        measured = pairs.assign(theirs=metric(pairs["rank"]), yours=metric(pairs["rank_yours"]))
        for baseline, group in measured.groupby("loss", sort=False):
            differences = (group["yours"] - group["theirs"]).groupby([group["utterance"], group["seed"]])
            resampled = resample_ratios(differences.sum().unstack().to_numpy(), differences.size().unstack().to_numpy())
            means = {"measure": name, "baseline": baseline} | group[["theirs", "yours"]].mean().to_dict()
            rows.append(means | compute_interval("difference", (resampled * seed_weights).sum(1)))
    return pd.DataFrame(rows)
