"""The cascade: detect keywords, score every detection, then rescore the uncertain ones with more expensive features."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import torch
from torch import Tensor, nn

from coala_lib.cascade import filters
from coala_lib.cascade.features.acoustic import ACOUSTIC_FEATURES, compute_acoustic_features
from coala_lib.cascade.features.context import CONTEXT_FEATURES, compute_context_features
from coala_lib.cascade.features.coverage import COVERAGE_FEATURES, Coverage
from coala_lib.cascade.features.phrase import PhraseFeatures, compute_phrase_features, is_phrase
from coala_lib.cascade.merged_words import rank_word_parts
from coala_lib.encoders.emissions import Emissions
from coala_lib.encoders.language_model import LanguageModel, load_frozen_language_model
from coala_lib.encoders.trained_model import TrainedModel
from coala_lib.ranking import Candidate, Ranking
from coala_lib.settings import CascadeSettings
from coala_lib.spotting.biasing_list import BiasingList, Entities, compile_list
from coala_lib.spotting.keyword_spotter import ContextGraph, KeywordDetection, detect_keywords, narrow_beam
from coala_lib.spotting.lexical_features import (
    LexicalFeatures,
    changes_hypothesis,
    compute_lexical_features,
    replaces_common_words,
)
from coala_lib.spotting.rules import violates_rules
from coala_lib.storage.runs import Run

# In the order of training and of inference. Stored settings and weights use these names.
STAGES = ("evidence", "coverage", "sound", "context", "scorer", "phrases")
LEXICAL_WIDTH = len(LexicalFeatures._fields)
BASE_WIDTH = LEXICAL_WIDTH + len(COVERAGE_FEATURES)
# Stage: (width of its features after the base features, width of its hidden layer).
RESIDUAL_STAGES = {
    "coverage": (0, 16),
    "sound": (len(ACOUSTIC_FEATURES), 32),
    "context": (len(CONTEXT_FEATURES), 16),
    "confidence": (0, 16),
    "phrases": (len(ACOUSTIC_FEATURES) + len(CONTEXT_FEATURES) + len(PhraseFeatures._fields), 16),
}


class ResidualMlp(nn.Module):
    """Adds a learned correction to a score. It is initialized to the identity."""

    def __init__(self, extra_width: int, hidden_width: int) -> None:
        super().__init__()
        self.hidden = nn.Linear(1 + BASE_WIDTH + extra_width, hidden_width)
        self.output = _initialize_to_zero(nn.Linear(hidden_width, 1))

    def forward(self, scores: Tensor, features: Tensor) -> Tensor:
        """Map (detections,) scores and (detections, width) features to (detections,) scores."""
        return (
            scores + self.output(nn.functional.gelu(self.hidden(torch.cat([scores[:, None] / 5, features], 1))))[:, 0]
        )


@dataclass
class ScoringState:
    """One segment's detections as they pass through the stages.

    features: (detections, BASE_WIDTH). scores, prior: (detections,), whose sum is the log-odds.
    compute_features: returns a stage's expensive features for some of the detections.
    shortlist: the indices that the expensive stages rescore, once selected.
    """

    detections: Sequence[KeywordDetection]
    features: Tensor
    scores: Tensor
    prior: Tensor
    compute_features: Callable[[str, list[KeywordDetection]], Tensor]
    shortlist: Tensor | None = None

    def get_detections(self, indices: Tensor) -> list[KeywordDetection]:
        return [self.detections[index] for index in indices.tolist()]

    def get_features(self, indices: Tensor, *stages: str) -> Tensor:
        """Return the base features at `indices`, followed by the expensive features of each of `stages`."""
        extra = (self.compute_features(stage, self.get_detections(indices)) for stage in stages if len(indices))
        return torch.cat([self.features[indices], *extra], 1)

    def select_best_edits(self, is_eligible: Tensor, max_count: int, include_exact: bool = False) -> Tensor:
        """Return the indices of the best eligible detections that would change the hypothesis, best first."""
        order = self.scores.argsort(descending=True, stable=True)
        return order[(is_eligible & (changes_hypothesis(self.features) | include_exact))[order]][:max_count]


class Cascade(TrainedModel):
    """A score is the weighted log-odds that an edit is correct. A confidence is the unweighted probability."""

    kind = "cascade"
    settings_class = CascadeSettings
    settings: CascadeSettings

    def __init__(self, settings: CascadeSettings, run: Run) -> None:
        super().__init__(settings, run)
        self.base_mlp = nn.Sequential(
            nn.Linear(LEXICAL_WIDTH, 32), nn.GELU(), nn.Linear(32, 32), nn.GELU(), nn.Linear(32, 1), nn.Flatten(0)
        )
        self.corrections = nn.ModuleDict(
            {stage: ResidualMlp(*widths) for stage, widths in RESIDUAL_STAGES.items() if getattr(settings, stage).steps}
        )
        self.scorer = None
        if settings.schedule.steps:
            from coala_lib.scorer import Scorer

            self.scorer = Scorer(self.language_model_name, settings.lora)
            _initialize_to_zero(self.scorer.output)
        trained = {"evidence", *self.corrections, *(["scorer"] if self.scorer else [])}
        self.stages = tuple(stage for stage in STAGES if stage in trained)

    @cached_property
    def language_model(self) -> LanguageModel:
        """Loaded at first use. It is not a submodule, so the run does not store it."""
        return load_frozen_language_model(self.language_model_name)

    def rank(self, emissions: Emissions, entities: Entities | BiasingList, last_stage: str = STAGES[-1]) -> Ranking:
        """Rank every spoken form of `entities`. A candidate holds its entity as it was typed."""
        rank = partial(self._rank_entities, compile_list(entities), last_stage)
        candidates = [*rank(emissions), *rank_word_parts(emissions, rank, self.settings.merged_words)]
        return replace(Ranking.of(candidates), min_confidence=self.settings.verifier.min_confidence)

    def _rank_entities(self, biasing_list: BiasingList, last_stage: str, emissions: Emissions) -> list[Candidate]:
        words, candidates = emissions.draft.texts(), []
        ranking = self.rank_forms(emissions, biasing_list.graph, len(biasing_list.entities), last_stage)
        for candidate in ranking.candidates:
            entity, suffix = biasing_list.resolve_form(candidate.entity)
            typed = replace(candidate, entity=entity, spoken_form=candidate.entity, suffix=suffix)
            if not violates_rules(typed, words, self.settings.homophones.common_zipf):
                candidates.append(typed)
        return candidates

    def filter_ranking(self, ranking: Ranking, words: Sequence[str], threshold: float) -> Ranking:
        """Drop each homophone of common words, unless it is above `threshold` and the language model confirms it."""
        rejected = [c for c in ranking.candidates if filters.is_homophone(c, words, self.settings)]
        above = [candidate for candidate in rejected if candidate.score > threshold]
        confirmed = filters.confirm_proper_nouns(self.language_model, words, above, self.settings) if above else []
        dropped = set(rejected).difference(confirmed)
        return replace(ranking, candidates=tuple(c for c in ranking.candidates if c not in dropped))

    def rank_forms(
        self, emissions: Emissions, graph: ContextGraph, list_size: int, last_stage: str = STAGES[-1]
    ) -> Ranking:
        """Rank the spoken forms in `graph`, which stand for `list_size` entities."""
        settings, limits = self.settings, self.settings.verifier
        beam_threshold = narrow_beam(settings.beam, list_size, settings.spotter)
        if not (detections := detect_keywords(emissions, graph, beam_threshold, settings.spotter)):
            return Ranking(())
        stages = [stage for stage in self.stages if STAGES.index(stage) <= STAGES.index(last_stage)]
        state = self.score_detections(emissions, detections, list_size, [s for s in stages if s != "phrases"])
        count = max(limits.min_ranking_length, int((state.scores > limits.min_ranked_log_odds).sum()))
        best = state.scores.argsort(descending=True, stable=True)[:count].sort().values
        state = replace(
            state, detections=state.get_detections(best), features=state.features[best], scores=state.scores[best]
        )
        confidences = self.rescore("confidence", state.scores, state.features).sigmoid()
        scores = state.scores + settings.lead
        if "phrases" in stages:
            indices, features = self.prepare_phrases(emissions, state)
            log_odds = self.rescore("phrases", state.scores[indices], features)
            scores[indices], confidences[indices] = log_odds - limits.phrase_log_odds_penalty, log_odds.sigmoid()
        rows = zip(state.detections, scores.tolist(), confidences.tolist(), strict=True)
        return Ranking.of([Candidate(d.entity, score, d.span, confidence) for d, score, confidence in rows])

    def score_detections(
        self, emissions: Emissions, detections: Sequence[KeywordDetection], list_size: int, stages: Sequence[str]
    ) -> ScoringState:
        """Run `stages`, and return a state whose scores include the prior."""
        settings = self.settings.features
        lexical = compute_lexical_features(emissions, detections, settings)
        features = torch.cat([lexical, Coverage(emissions, detections, settings).compute_features()], 1)
        prior = features.new_full((len(detections),), self.compute_prior(list_size))
        if "coverage" in stages:
            prior -= self.compute_common_word_penalty(list_size) * replaces_common_words(features, settings)
        state = ScoringState(detections, features, prior * 0, prior, partial(self.compute_features, emissions))
        self.run_stages(state, stages)
        return replace(state, scores=state.scores + prior, prior=prior * 0)

    def run_stages(self, state: ScoringState, stages: Sequence[str], margin: float = 0.0) -> None:
        for stage in stages:
            indices, features = self.prepare_stage(stage, state, margin)
            state.scores[indices] = self.rescore(stage, state.scores[indices], features)

    def prepare_stage(self, stage: str, state: ScoringState, margin: float = 0.0) -> tuple[Tensor, Tensor]:
        """Return the indices that `stage` rescores, and their features. `margin` lowers lm_rescoring_range[0]."""
        limits = self.settings.verifier
        if stage in ("evidence", "coverage", "confidence"):
            return torch.arange(len(state.scores), device=state.scores.device), state.features
        if state.shortlist is None:
            is_eligible = state.scores > limits.min_rescoring_log_odds
            state.shortlist = state.select_best_edits(
                is_eligible, self.settings.shortlist, limits.rescores_exact_matches
            )
        if stage == "context":
            log_odds, (low, high) = (state.scores + state.prior)[state.shortlist], limits.lm_rescoring_range
            state.shortlist = state.shortlist[(log_odds > low - margin) & (log_odds < high)]
        return state.shortlist, state.get_features(state.shortlist, stage)

    def prepare_phrases(self, emissions: Emissions, state: ScoringState) -> tuple[Tensor, Tensor]:
        """Return the indices of the phrases that the last stage rescores, and their features."""
        limits = self.settings.verifier
        mask = torch.tensor([is_phrase(detection.entity) for detection in state.detections], device=state.scores.device)
        indices = state.select_best_edits(
            mask & (state.scores > limits.min_phrase_log_odds), limits.max_rescored_phrases
        )
        whole = compute_phrase_features(emissions, state.get_detections(indices), state.detections)
        return indices, torch.cat([state.get_features(indices, "sound", "context"), whole], 1)

    def compute_features(self, emissions: Emissions, stage: str, detections: list[KeywordDetection]) -> Tensor:
        """Return the expensive features of `stage`. The one feature of "scorer" is the output of COALA's scorer."""
        if stage == "scorer" and self.scorer:
            return self.scorer(emissions.audio_tokens, [detection.entity for detection in detections])[:, None]
        if stage == "sound":
            return compute_acoustic_features(emissions, detections, self.settings.features)
        return compute_context_features(
            self.language_model, emissions.draft.texts(), detections, self.settings.features
        )

    def rescore(self, stage: str, scores: Tensor, features: Tensor) -> Tensor:
        if not len(scores):
            return scores
        if stage == "evidence":
            return self.base_mlp(features[:, :LEXICAL_WIDTH])
        if stage == "scorer":
            return scores + features[:, -1]
        return self.corrections[stage](scores, features) if stage in self.corrections else scores

    def compute_prior(self, list_size: int) -> float:
        """Return an entity's prior log-odds, relative to a training list. Doubling the list halves the odds."""
        min_size = self.settings.verifier.min_list_size
        return math.log(max(self.settings.distractors, min_size) / max(list_size, min_size))

    def compute_common_word_penalty(self, list_size: int) -> float:
        """Return the reduction of the prior for a detection that would replace common words.

        A short list does not raise that prior, since real entities such as "CRAN" are closer to common words than
        training entities are. A very long list holds a variant spelling of most common words, so its size counts twice.
        """
        effective_size = max(list_size, self.settings.verifier.min_list_size_for_common_words)
        excess = math.log(max(list_size / self.settings.spotter.long_list_size, 1))
        return self.compute_prior(list_size) - self.compute_prior(effective_size) + excess


def _initialize_to_zero(layer: nn.Linear) -> nn.Linear:
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer
