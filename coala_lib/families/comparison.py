"""The entry point of the `make compare` notebooks: each method as a `System`, trained at first use."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import pandas as pd

from coala_lib.cascade import Cascade
from coala_lib.cascade_training import train_cascade
from coala_lib.corpora.splits import Split
from coala_lib.evaluation.baselines import KPrompt, SpotterAlone
from coala_lib.evaluation.baselines.whisper import MAX_MATCHES
from coala_lib.evaluation.results import COMPARISON, get_comparison_name
from coala_lib.experiment import Experiment
from coala_lib.families.predictor.decoding import BiasedCtcDecoder
from coala_lib.families.predictor.model import PhrasePredictor
from coala_lib.families.predictor.training import train_predictor
from coala_lib.families.prompt_order import OrderedPromptDecoder, PassthroughRanker
from coala_lib.families.rescoring.command_lm import CommandLm, train_command_lm
from coala_lib.families.rescoring.decoding import RescoringDecoder
from coala_lib.families.rescoring.snips import Command, SpokenCommands
from coala_lib.families.scorecard import Contender
from coala_lib.families.whisper.context_attention import ContextAttention
from coala_lib.families.whisper.decoding import WhisperDecoder, WhisperListener
from coala_lib.families.whisper.dynamic_vocabulary import DynamicVocabulary
from coala_lib.families.whisper.methods import BiasingMethod, Prompting, TrainedMethod
from coala_lib.families.whisper.training import train_method
from coala_lib.profiles import Profile
from coala_lib.scorer import PlainScorer
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage1 import define_speech_lm_run, train_speech_lm
from coala_lib.stage2 import plan_seed_study, train_scorer
from coala_lib.storage.paths import get_bundled_run
from coala_lib.systems import System

SNIPS_SPEECH = "SNIPS commands as synthetic speech with noise"


def sample_with_entity(split: Split, count: int) -> Split:
    """Return an evenly spaced sample. If it has no entity, append a sample of the utterances that have one."""
    sample = split.sample(count)
    return sample if sample.with_entities() else split.with_utterances([*sample, *split.with_entities().sample(count)])


class Comparison(Experiment):
    command = "compare"
    tracked_results_name = COMPARISON

    def __init__(self, profile: Profile | str | None = None) -> None:
        super().__init__(profile)
        self.settings = self.profile.families

    @cached_property
    def speech_lm(self) -> SpeechLm:
        """The bundled run if it has the id of the profile's stage 1, or else a trained one."""
        if define_speech_lm_run(self.corpus.train, self.profile.speech_lm).name == get_bundled_run("speech-lm").name:
            return SpeechLm.load(get_bundled_run("speech-lm"))
        return train_speech_lm(self.corpus.train, self.profile.speech_lm)

    @cached_property
    def train_set(self) -> Split:
        return self.corpus.train.sample(self.settings.train_utterances)

    @cached_property
    def cascade(self) -> Cascade:
        return train_cascade(self.speech_lm, self.train_set, self.profile.cascade)

    @cached_property
    def dev(self) -> Split:
        return sample_with_entity(self.corpus.dev, self.settings.dev_utterances)

    @cached_property
    def benchmark(self) -> Split:
        """The utterances on which every method is compared."""
        return sample_with_entity(self.corpus.tests[0], self.settings.test_utterances)

    @cached_property
    def study_set(self) -> Split:
        return self.benchmark.with_entities().sample(self.settings.study_utterances)

    @cached_property
    def whisper_set(self) -> Split:
        """A small Whisper makes enough errors without augmentation, and its cost does not depend on the duration."""
        return self.corpus.train.with_condition("clean").take_longest(self.settings.whisper_utterances)

    @cached_property
    def whisper(self) -> WhisperListener:
        return WhisperListener(self.settings.whisper.whisper)

    @cached_property
    def context_attention(self) -> ContextAttention:
        return train_method(ContextAttention, self.whisper_set, self.settings.whisper)

    @cached_property
    def dynamic_vocabulary(self) -> DynamicVocabulary:
        return train_method(DynamicVocabulary, self.whisper_set, self.settings.whisper)

    @property
    def whisper_methods(self) -> dict[str, BiasingMethod]:
        return {
            "Whisper's prompt": Prompting(self.whisper.whisper),
            "Context attention": self.context_attention,
            "Dynamic vocabulary": self.dynamic_vocabulary,
        }

    def in_whisper(self, name: str, method: BiasingMethod, filtered: bool = False) -> System:
        """filtered: whether to keep only the entities most similar to words of a first pass with no list."""
        ranker, max_count = (KPrompt(), MAX_MATCHES) if filtered else (PassthroughRanker(), None)
        return System(name + ", filtered" * filtered, self.whisper, ranker, WhisperDecoder(method, max_count))

    @cached_property
    def cascade_prompt(self) -> System:
        return self.create_prompt_system("Cascade", self.cascade, self.profile.decoding.threshold)

    def create_filter_pairs(self) -> dict[str, tuple[System, System]]:
        """Return each method with its filter and without. The cascade is the speech LM's filter."""
        beam, ctc_weight = self.profile.cascade.beam, self.profile.decoding.ctc_weight
        every_detection = self.editing("Every detection", SpotterAlone(self.corpus.dev.words, beam, beam, beam))
        decoder = OrderedPromptDecoder(self.speech_lm, ctc_weight)
        whole_list = System("Whole list", self.speech_lm, PassthroughRanker(), decoder)
        return {n: (self.in_whisper(n, m, True), self.in_whisper(n, m)) for n, m in self.whisper_methods.items()} | {
            "Cascade + prompt": (self.cascade_prompt, whole_list),
            "Cascade + edit": (self.pipeline, every_detection),
        }

    @cached_property
    def teacher(self) -> PlainScorer:
        """COALA's plain scorer, from a run as short as those of the seed study."""
        loss, settings = plan_seed_study(self.profile.scorer, 1, self.profile.seed_study.steps)["DPD", 0]
        return train_scorer(self.speech_lm, self.train_set, loss, settings)

    @cached_property
    def predictor(self) -> PhrasePredictor:
        return train_predictor(self.speech_lm, self.train_set, self.settings.predictor)

    @cached_property
    def distilled(self) -> PhrasePredictor:
        return train_predictor(self.speech_lm, self.train_set, self.settings.predictor, self.teacher)

    def pushing(self, name: str, predictor: PhrasePredictor) -> System:
        return System(f"{name} + CTC", self.speech_lm, predictor, BiasedCtcDecoder(predictor))

    @cached_property
    def snips(self) -> tuple[list[Command], SpokenCommands, SpokenCommands]:
        """The training commands, and the dev and test commands with their speech."""
        return self.settings.snips.load()

    def command_lm(self, last_weight: float | None = None, low_resource: bool = False) -> CommandLm:
        """last_weight: overrides the final weight of the auxiliary tasks. Zero disables them.
        low_resource: whether to train on a tenth of the commands, for a fifth of the steps.
        """
        settings, commands = self.settings.command_lm, self.snips[0]
        if last_weight is not None:
            last = float(last_weight)  # 0 and 0.0 would give two run ids
            settings = replace(settings, task_weights=(min(settings.task_weights[0], last), last))
        if low_resource:
            schedule = replace(settings.schedule, steps=settings.schedule.count_steps(len(commands)) // 5, epochs=0.0)
            settings, commands = replace(settings, schedule=schedule), commands[::10]
        return train_command_lm(commands, self.profile.speech_lm, settings)

    def rescoring(self, name: str, lm: CommandLm | None, weight: float | None = None) -> System:
        """With a list, the cascade's edits are applied to every hypothesis before rescoring."""
        settings = self.settings.rescoring if weight is None else replace(self.settings.rescoring, weight=weight)
        return replace(self.pipeline, name=name, decoder=RescoringDecoder(lm, settings))

    def contenders(self) -> list[Contender]:
        """Return every method, with the runs that it needs."""
        stage1, cascade, teacher = self.speech_lm.run, self.cascade.run, self.teacher.run
        methods = [
            (self.pipeline, [stage1, cascade]),
            (self.cascade_prompt, [stage1, cascade]),
            (self.create_prompt_system("Plain DPD", self.teacher), [stage1, teacher]),
            (self.pushing("Predictor", self.predictor), [stage1, self.predictor.run]),
            (self.pushing("Distilled", self.distilled), [stage1, teacher, self.distilled.run]),
        ]
        methods += [
            (self.in_whisper(name, method, filtered), [method.run] if isinstance(method, TrainedMethod) else [])
            for name, method in self.whisper_methods.items()
            for filtered in (False, True)
        ]
        lm, commands = self.command_lm(), self.snips[2].speech
        study_set = commands.with_entities().sample(self.settings.study_utterances)
        rescoring = Contender(self.rescoring("Rescoring + list", lm), [stage1, cascade, lm.run], commands, study_set)
        return [*(Contender(system, runs, self.benchmark, self.study_set) for system, runs in methods), rescoring]

    def get_results_name(self, profile_directory: str) -> str:
        return get_comparison_name(profile_directory)

    def save_table(self, name: str, table: pd.DataFrame, **provenance: Any) -> pd.DataFrame:
        return super().save_table(name, table, families=self.settings, **provenance)
