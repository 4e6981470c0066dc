"""Long recordings, long lists and streams, through `Recognizer`."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice, product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import soundfile
from numpy.typing import NDArray

from coala_lib.corpora.librispeech import load_split
from coala_lib.corpora.splits import Split
from coala_lib.encoders.audio import SAMPLE_RATE_HZ
from coala_lib.metrics.word_errors import WordErrors
from coala_lib.reports.benchmarks import measurement
from coala_lib.reports.benchmarks.measurement import Row, count_errors, get_peak_gigabytes, run_in_subprocess, time_call
from coala_lib.spotting.biasing_list import compile_list
from coala_lib.transcribing.recognizer import Recognizer
from coala_lib.transcribing.transcript import Word

CHUNK_SAMPLES = 1600


@dataclass(frozen=True)
class Scale:
    """minutes: the durations of the recordings, which concatenate utterances of test-clean. The first is streamed.
    entries: the list sizes. The first is used throughout; the others only with the first recording.
    """

    minutes: tuple[float, ...] = (4, 30)
    entries: tuple[int, ...] = (5000, 1_000_000)

    def run(self) -> dict[str, pd.DataFrame]:
        split, (size, *other_sizes) = load_split(), self.entries
        subsets = [_sample_duration(split, minutes) for minutes in self.minutes]
        conditions = [*product(subsets, [size]), *product(subsets[:1], other_sizes)]
        long = pd.DataFrame([run_in_subprocess(time_long_recording, *condition) for condition in conditions])
        streaming = pd.DataFrame(
            {"instruction_set": name} | row
            for name, variables in measurement.get_instruction_sets().items()
            for row in run_in_subprocess(time_streaming, subsets[0], size, variables=variables)
        )
        return measurement.save_tables(self, long=long, streaming=streaming)


def time_long_recording(split: Split, size: int) -> Row:
    """Time one file. `b_wer_start` and `b_wer_end` are for the same speech, at the start and at the end of it."""
    recognizer, entities = _prepare_inputs(split, size)
    row: Row = {"entries": len(entities), "preparing_seconds": time_call(compile_list, entities)[1]}
    with _concatenate_audio(split) as (path, end_times):
        transcript, row["seconds"] = time_call(recognizer.transcribe, path, entities)
    row["peak_gigabytes"] = get_peak_gigabytes()
    errors, repeated_count = _count_timed_errors(split, end_times, transcript.words), max(1, len(split) // 10)
    row |= sum(errors, WordErrors()).rates
    for name, subset in (("b_wer_start", errors[:repeated_count]), ("b_wer_end", errors[-repeated_count:])):
        row[name] = sum(subset, WordErrors()).biased.percent
    return {"minutes": end_times[-1] / 60} | row


def time_streaming(split: Split, size: int) -> list[Row]:
    """A word's delay is the audio fed after its end until it is final. It excludes computation time."""
    recognizer, entities = _prepare_inputs(split, size)
    with _concatenate_audio(split) as (path, end_times):
        samples, _ = soundfile.read(path, dtype="float32")

    def create_row(mode: str, words: Sequence[Word], seconds: float) -> Row:
        errors = sum(_count_timed_errors(split, end_times, words), WordErrors())
        return {"mode": mode, "rare": errors.biased.words} | errors.rates | {"cost": seconds / end_times[-1]}

    compile_list(entities)
    transcript, file_seconds = time_call(recognizer.transcribe, samples, entities, SAMPLE_RATE_HZ)
    final_words, seconds = time_call(lambda: list(_stream_words(recognizer, entities, samples)))
    delays = [fed_seconds - word.end for word, fed_seconds in final_words]
    statistics = {"mean_delay": np.mean(delays), "delay_95": np.percentile(delays, 95), "longest_delay": max(delays)}
    streamed = create_row("stream", [word for word, _ in final_words], seconds) | {"ratio": seconds / file_seconds}
    return [create_row("file", transcript.words, file_seconds), streamed | statistics]


def _prepare_inputs(split: Split, size: int) -> tuple[Recognizer, list[str]]:
    """Return a warmed-up recognizer and a list. Beyond the pool's size, the entities are pairs of its words."""
    recognizer, words = Recognizer.load(), measurement.sample_shared_list(split, size)
    recognizer.transcribe(split.utterances[0].path, ["okonkwo"])
    pairs = (f"{first} {last}" for last, first in product(reversed(words), words))
    return recognizer, [*words, *islice(pairs, size - len(words))]


def _stream_words(recognizer: Recognizer, entities: list[str], samples: NDArray) -> Iterator[tuple[Word, float]]:
    """Yield each word with the seconds of audio that had been fed when it became final."""
    stream = recognizer.stream(entities, sample_rate=SAMPLE_RATE_HZ)
    for end in range(CHUNK_SAMPLES, len(samples) + CHUNK_SAMPLES, CHUNK_SAMPLES):
        yield from ((word, end / SAMPLE_RATE_HZ) for word in stream.feed(samples[end - CHUNK_SAMPLES : end]).words)
    yield from ((word, len(samples) / SAMPLE_RATE_HZ) for word in stream.finish().words)


def _sample_duration(split: Split, minutes: float) -> Split:
    """Sample evenly spaced utterances that last about `minutes`. The last tenth repeats the first."""
    count = max(2, round(60 * minutes / np.mean([soundfile.info(utterance.path).duration for utterance in split])))
    utterances = split.sample(count - (repeated_count := max(1, count // 10))).utterances
    return replace(split, utterances=utterances + utterances[:repeated_count])


@contextmanager
def _concatenate_audio(split: Split) -> Iterator[tuple[Path, list[float]]]:
    """Yield a temporary file that holds all the utterances, and the end time of each."""
    with TemporaryDirectory() as directory:
        path, end_times = Path(directory, "concatenated.flac"), []
        with soundfile.SoundFile(path, "w", SAMPLE_RATE_HZ, 1) as file:
            for utterance in split:
                file.write(utterance.load_waveform().numpy())
                end_times.append(file.frames / SAMPLE_RATE_HZ)
        yield path, end_times


def _count_timed_errors(split: Split, end_times: Sequence[float], words: Sequence[Word]) -> list[WordErrors]:
    """Assign each word to the utterance in which it starts."""
    texts: list[list[str]] = [[] for _ in end_times]
    for word in words:
        texts[np.searchsorted(end_times[:-1], word.start)].append(word.text)
    return count_errors(split, map(" ".join, texts))
