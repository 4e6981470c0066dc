"""Every setting of training and decoding, with its default. The defaults are the `librispeech` profile's.

Field names and their order determine run ids. A run of format version 3 or lower stores no `optional` setting that
has its default, so changing such a default needs a step in storage/migrations.py.
"""

import math
from dataclasses import dataclass

from coala_lib.errors import CoalaError
from coala_lib.storage import optional


@dataclass(frozen=True)
class Schedule:
    """AdamW steps, with a short linear warm-up to `learning_rate` and then a linear decay.

    batch_size: the examples in one step, over all processes.
    epochs: if nonzero, the number of passes over the examples; it overrides `steps`.
    parts: the micro-batches of gradient accumulation, which is also the maximum number of processes.
    """

    steps: int
    batch_size: int
    learning_rate: float
    epochs: float = optional(0.0)
    parts: int = optional(1)

    def __post_init__(self) -> None:
        if min(self.steps, self.epochs, self.learning_rate) < 0 or not 1 <= self.parts <= self.batch_size:
            raise CoalaError(f"{self} needs 1 <= parts <= batch_size, and no number below zero.")

    def count_steps(self, example_count: int) -> int:
        return math.ceil(self.epochs * math.ceil(example_count / self.batch_size)) or self.steps


SKIPPED = Schedule(0, 1, 0)


@dataclass(frozen=True)
class Lora:
    rank: int = 8
    alpha: int = 32


@dataclass(frozen=True)
class SpeechLmSettings:
    """Stage 1.

    ctc_warmup: steps on the CTC loss alone, for an encoder with no pretrained CTC head.
    stride, pieces: for such an encoder, the adapter's stride, and a tokenizer to use in place of characters.
    logit_noise: the maximum standard deviation of the training noise on a rare word's CTC logits.
    frame_tokens: whether there is an audio token for each frame, and not for each token of the hypothesis.
    full_prompts: whether every utterance is trained on, always with `prompt_entities` entities in its prompt.
    """

    encoder: str = "nvidia/parakeet-ctc-0.6b"
    language_model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    adapter_width: int = 256
    lora: Lora = Lora()
    ctc_weight: float = 0.3
    prompt_entities: int = 10
    prompt_spoken: int = 5
    logit_noise: float = 4.0
    ctc_warmup: Schedule = Schedule(steps=0, batch_size=8, learning_rate=2e-3)
    schedule: Schedule = Schedule(steps=1000, batch_size=8, learning_rate=5e-4)
    seed: int = 0
    stride: int = optional(2)
    pieces: str | None = optional(None)
    frame_tokens: bool = optional(False)
    full_prompts: bool = optional(False)


@dataclass(frozen=True)
class ScorerSettings:
    """Stage 2, the paper's scorer.

    entities: the length of a training list.
    log_loss_weight: the weight in the loss of the negative log-likelihood of the target entities' tokens.
    probes: the number of steps that also measure the cosine between the positives' gradients.
    familiar_negatives: the fraction of a list's negatives that are targets of other training utterances.
    hard_negatives: the fraction that are near spellings of the hypothesis's words. The other fraction excludes them.
    layers: the number of the language model's first layers that the scorer uses, or None for all.
    text_warmup: steps on misspelled text in place of audio tokens, before those of `schedule`.
    validations: how often `schedule` computes the loss on a dev split. The weights with the lowest loss are kept.
    """

    lora: Lora = Lora()
    entities: int = 24
    log_loss_weight: float = 0.0
    probes: int = 50
    schedule: Schedule = Schedule(steps=900, batch_size=4, learning_rate=4e-4)
    seed: int = 0
    familiar_negatives: float = optional(0.5)
    hard_negatives: float = optional(0.0)
    layers: int | None = optional(None)
    text_warmup: Schedule = optional(SKIPPED)
    validations: int = optional(0)


@dataclass(frozen=True)
class CoalaBackendSettings:
    """The bundled scorer. train_utterances, dev_utterances: the maximum numbers that are encoded."""

    train_utterances: int = 800
    dev_utterances: int = 400
    scorer: ScorerSettings = ScorerSettings(
        entities=16,
        probes=0,
        schedule=Schedule(steps=500, batch_size=4, learning_rate=4e-4),
        hard_negatives=0.5,
        layers=9,
        text_warmup=Schedule(steps=1000, batch_size=4, learning_rate=1e-3),
        validations=4,
    )


@dataclass(frozen=True)
class SpotterSettings:
    """The keyword spotter's search limits."""

    max_extra_words: int = 3  # a hypothesis may split one unknown word into several known words
    max_cost_per_character: float = 4.0  # narrows the beam for short entities, which match almost anywhere
    long_list_size: int = 5_000  # in a longer list a weak detection is never accepted, so the beam narrows
    beam_reduction: float = 5.0  # for each factor of ten above long_list_size


@dataclass(frozen=True)
class FeatureSettings:
    """Constants of the verifier's features. A Zipf frequency is log10 of the occurrences in a billion words."""

    rare_zipf: float = 3.3
    uncommon_zipf: float = 4.0
    max_topical_zipf: float = 4.5  # a more frequent listed word occurs by chance
    max_zipf: float = 8.0
    min_confident_margin: float = 1.0  # between the two best tokens of each frame of a word
    min_log_likelihood_ratio: float = -40.0
    temperatures: tuple[float, float, float] = (1.5, 3.0, 5.0)
    ctc_temperature: float = 4.0
    left_context_words: int = 12
    right_context_words: int = 2
    trims_phrases: bool = True  # whether a phrase is described only by the words that it would change


@dataclass(frozen=True)
class VerifierSettings:
    """Which detections each stage rescores, and which are ranked."""

    min_list_size: int = 100  # a shorter list does not raise the prior further
    min_list_size_for_common_words: int = 1000
    min_rescoring_log_odds: float = -7.0
    lm_rescoring_range: tuple[float, float] = (-4.5, 2.0)
    max_rescored_phrases: int = 4
    min_phrase_log_odds: float = -9.0
    phrase_log_odds_penalty: float = 1.5  # a false positive phrase is worse than a missed one
    min_ranked_log_odds: float = -5.0
    min_ranking_length: int = 100  # a ranking is padded to this length with lower scores
    min_confidence: float = 0.05  # replacing a wrong word adds no error, but a false entity misleads
    rescores_exact_matches: bool = False  # whether the shortlist includes detections that equal the hypothesis


@dataclass(frozen=True)
class HomophoneSettings:
    """When the language model must confirm that a common word is the listed name."""

    common_zipf: float = 4.2
    max_short_entity_length: int = 4  # an entity this short resembles some common word by chance
    short_entity_min_confidence: float = 0.7
    proper_noun_bonus: float = 1.3  # added to the name's log-likelihood, because it is listed


@dataclass(frozen=True)
class MergedWordSettings:
    """When a hypothesis word may be an entity and a common word with no space between them."""

    known_zipf: float = 2.0  # a word this frequent is never split
    common_zipf: float = 3.8
    min_common_length: int = 4  # a shorter part may be an ending, such as "ing" or "ian"
    min_part_length: int = 3
    score_penalty: float = 4.0  # the verifier was trained on whole words, which are far more often right


@dataclass(frozen=True)
class CascadeSettings:
    """The keyword spotter, and the verifier that scores its detections.

    beam: the spotter's beam threshold, as a log-likelihood ratio to the greedy path.
    shortlist: the number of detections that the expensive stages rescore.
    distractors: the length of a training list. A long list supplies many hard negatives.
    phrase_share: the fraction of training utterances whose lists also hold phrases.
    harmless_weight: the loss weight of a false detection that would only replace misrecognized words.
    common_weight: the loss weight of a detection that would corrupt common words.
    lead: the score offset. At ln(common_weight), one listed word is worth one common word, or several rare ones.
    The schedules train the stages in order: evidence_warmup, coverage, sound, context, `schedule` for COALA's LoRA
    scorer, and confidence. A stage after the first is omitted if it has no steps.
    phrases: set by `train_phrases`, which adds that stage to a finished cascade.
    """

    lora: Lora = Lora()
    beam: float = 28.0
    shortlist: int = 16
    distractors: int = 10_000
    phrase_share: float = 0.4
    harmless_weight: float = 0.05
    common_weight: float = 6.0
    lead: float = 1.75
    evidence_warmup: Schedule = Schedule(steps=1500, batch_size=64, learning_rate=8e-3)
    coverage: Schedule = Schedule(steps=600, batch_size=64, learning_rate=5e-3)
    sound: Schedule = Schedule(steps=600, batch_size=64, learning_rate=5e-3)
    context: Schedule = Schedule(steps=200, batch_size=64, learning_rate=3e-3)
    schedule: Schedule = Schedule(steps=0, batch_size=8, learning_rate=3e-4)
    confidence: Schedule = Schedule(steps=300, batch_size=64, learning_rate=5e-3)
    seed: int = 0
    phrases: Schedule = optional(SKIPPED)
    spotter: SpotterSettings = optional(SpotterSettings())
    features: FeatureSettings = optional(FeatureSettings())
    verifier: VerifierSettings = optional(VerifierSettings())
    homophones: HomophoneSettings = optional(HomophoneSettings())
    merged_words: MergedWordSettings = optional(MergedWordSettings())


@dataclass(frozen=True)
class CtcHeadSettings:
    """The character CTC head on the transducer's frozen encoder. upsampling: its output frames for each input frame."""

    encoder: str = "nvidia/parakeet-tdt-0.6b-v3"
    width: int = 384
    upsampling: int = 3
    dropout: float = 0.15
    schedule: Schedule = Schedule(steps=2400, batch_size=16, learning_rate=2e-3)
    seed: int = 0


@dataclass(frozen=True)
class TransducerVerifierSettings:
    """The verifier of the transducer backend."""

    beam: float = 70.0
    spotter: SpotterSettings = SpotterSettings(max_cost_per_character=8.0, long_list_size=100, beam_reduction=13.0)
    features: FeatureSettings = FeatureSettings()
    width: int = 32
    ensemble_size: int = 4
    dropout: float = 0.1
    l2_penalty: float = 1e-4
    min_rescoring_log_odds: float = -4.5  # of the first stage; a lower proposal is discarded
    shortlist: int = 2  # the most proposals that are rescored for each starting word
    context_words: int = 4  # read by the prediction network before a rescored span
    padding_frames: int = 5  # around the tokens of a rescored window
    common_zipf: float = 4.2  # such a word is not given an entity's stray quotation mark
    span_beam: float = 15.0  # how far below an edit's best span, under the head, its other spans are reconsidered
    # The minimum Zipf frequencies of an ordinary word, of a real replaced word, and of a real entity.
    real_word_zipfs: tuple[float, float, float] = (3.0, 2.3, 1.8)
    # The minimum probability of each token of a confidently recognized ordinary word, and of any other word.
    clear_word_probabilities: tuple[float, float] = (0.25, 0.6)
    min_similarity: float = 0.55  # of the consonant skeletons of an entity and the confident words that it replaces
    long_list_penalty: float = 1.75  # taken from an edit's log-odds for each factor of ten above 1,000 entities
    name_part_factor: float = 3.0  # multiplies the list's length for one word of a full name
    score_offset: float = -0.5  # added to the log-odds, so that the default threshold of -0.5 is a probability of 0.5
    target_weight: float = 0.5  # the probability that a spoken entity is listed
    homophone_weight: float = 0.15
    hard_negative_weight: float = 0.25
    synthetic_speakers: tuple[str, ...] = ("ljspeech", "john")  # their names are not used as distractors
    first_schedule: Schedule = Schedule(steps=1500, batch_size=64, learning_rate=1e-2)
    second_schedule: Schedule = Schedule(steps=2000, batch_size=128, learning_rate=1e-2)
    seed: int = 0


@dataclass(frozen=True)
class DecodingSettings:
    """threshold: the score above which the cascade accepts a detection.
    ctc_weight: the weight of the CTC prefix score in prompt decoding. At zero, generation is unconstrained.
    backend_ctc_weight, prompt_bonus: that weight in the coala backend, and its bonus for a prompted entity's character.
    min_prompt_score: the score that an entity must exceed in the coala backend, besides that of <unbiased>.
    """

    threshold: float = -0.5
    ctc_weight: float = 0.4
    backend_ctc_weight: float = optional(0.8)
    prompt_bonus: float = optional(2.0)
    min_prompt_score: float = optional(1.0)
