from dataclasses import replace

import pytest
import torch

from coala_lib.cascade.merged_words import rank_word_parts, split_word
from coala_lib.decoding.edits import edit_text
from coala_lib.encoders.emissions import Emissions
from coala_lib.encoders.hypothesis import Hypothesis, WordSpan
from coala_lib.ranking import Candidate
from coala_lib.settings import MergedWordSettings

SETTINGS = MergedWordSettings()


def create_word(tokens, start_frame=0):
    """tokens: separated by hyphens. Each takes one frame."""
    pieces = tokens.split("-")
    frames = tuple(start_frame + index for index, piece in enumerate(pieces) for _ in piece)
    return WordSpan("".join(pieces), frames, start_frame + len(pieces))


def create_emissions(text):
    words = tuple(create_word(tokens, 10 * index) for index, tokens in enumerate(text.split()))
    return Emissions(torch.zeros(10 * len(words), 1), None, Hypothesis(words, 10 * len(words)))


def test_split_keeps_the_characters_and_frames():
    first, second = split_word(create_word("tar-in-zo-field"), SETTINGS)
    assert (first, second) == (create_word("tar-in-zo"), create_word("field", start_frame=3))


@pytest.mark.parametrize("tokens", ["tea-spoon", "ok-on-kwo-ing", "ok-on-kwo-ian", "tar-in-zof-ield", "ok-on-kwo"])
def test_known_words_endings_and_tokens_are_not_split(tokens):
    assert split_word(create_word(tokens), SETTINGS) is None


@pytest.mark.parametrize(
    ("entity", "part", "expected"),
    [
        ("Tarrinzeau", "tarinzo", "on Tarrinzeau field by pinehven today"),
        ("Avon", "hven", "on tarinzofield by pine Avon today"),
        ("Tarinzo", "tarinzo", "on tarinzofield by pinehven today"),
        ("Fielde", "field", "on tarinzofield by pinehven today"),
        ("Toddy", "today", "on tarinzofield by pinehven today"),
    ],
)
def test_only_a_misspelled_part_beside_a_common_word_is_edited(entity, part, expected):
    emissions = create_emissions("on tar-in-zo-field by pine-h-ven today")

    def rank(split_emissions):
        index = split_emissions.draft.texts().index(part)
        return [Candidate(entity, 5.0, (index, index + 1), 0.9, entity.lower())]

    edits = list(rank_word_parts(emissions, rank, SETTINGS))
    assert edit_text(emissions.draft.texts(), edits) == expected
    assert all(edit.score == 5.0 - SETTINGS.score_penalty for edit in edits)


def test_cascade_ranks_an_entity_in_a_merged_word(cascade, emissions):
    words = emissions.draft.words
    index = max(range(len(words)), key=lambda index: len(words[index].text))
    word, entity = words[index], words[index].text
    merged = WordSpan(f"q{entity[1:]}field", word.start_frames + (word.end_frame,) * 5, word.end_frame + 1)
    draft = replace(emissions.draft, words=(*words[:index], merged, *words[index + 1 :]))
    candidates = cascade.rank(replace(emissions, draft=draft), [entity]).candidates
    assert (f"{entity} field", (index, index + 1)) in [(c.replacement, c.span) for c in candidates]
    assert [c.score for c in candidates] == sorted((c.score for c in candidates), reverse=True)
