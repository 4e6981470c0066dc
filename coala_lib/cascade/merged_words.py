"""Find an entity in part of a hypothesis word, as "Tarrinzeau" in "tarinzofield" when "Tarrinzeau field" was said."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from coala_lib.decoding.edits import get_span
from coala_lib.encoders.emissions import Emissions
from coala_lib.encoders.hypothesis import WordSpan
from coala_lib.entities.phonetics import get_zipf_frequency
from coala_lib.ranking import Candidate
from coala_lib.settings import MergedWordSettings


def rank_word_parts(
    emissions: Emissions, rank: Callable[[Emissions], list[Candidate]], settings: MergedWordSettings
) -> Iterator[Candidate]:
    """Call `rank` with the merged words split, and yield each candidate for one part as an edit of the whole word.

    A part that is already spelled as the entity is skipped: the word may be a correct compound, such as "Oktaverse".
    """
    words: list[WordSpan] = []
    # The span of a part: the index of its whole word, and the words before and after the part.
    parts: dict[tuple[int, int], tuple[int, str, str]] = {}
    for index, word in enumerate(emissions.draft.words):
        if pair := split_word(word, settings):
            parts[len(words), len(words) + 1] = index, "", pair[1].text
            parts[len(words) + 1, len(words) + 2] = index, pair[0].text, ""
        words += pair or [word]
    if not parts:
        return
    for candidate in rank(replace(emissions, draft=replace(emissions.draft, words=tuple(words)))):
        if (span := get_span(candidate)) in parts and candidate.spoken_form != words[span[0]].text:
            index, before, after = parts[span]
            if _is_common_word(before or after, settings):
                text = f"{before} {candidate.entity}{candidate.suffix} {after}".strip()
                score = candidate.score - settings.score_penalty
                yield replace(candidate, score=score, span=(index, index + 1), replacement=text)


def split_word(word: WordSpan, settings: MergedWordSettings) -> tuple[WordSpan, WordSpan] | None:
    """Split an unknown word at the token boundary that separates the longest common word, if there is one."""
    text, frames = word.text, word.start_frames
    if get_zipf_frequency(text) >= settings.known_zipf:
        return None
    boundaries = [
        (len(part), index)
        for index in range(settings.min_part_length, len(text) - settings.min_part_length + 1)
        for part in (text[:index], text[index:])
        if frames[index] != frames[index - 1] and _is_common_word(part, settings)
    ]
    if not boundaries:
        return None
    _, index = max(boundaries)
    first = WordSpan(text[:index], frames[:index], frames[index - 1] + 1)
    return first, WordSpan(text[index:], frames[index:], word.end_frame)


def _is_common_word(text: str, settings: MergedWordSettings) -> bool:
    return len(text) >= settings.min_common_length and get_zipf_frequency(text) >= settings.common_zipf
