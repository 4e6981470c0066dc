"""Each system's time on the same files, side by side with the default model in stock transformers."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from itertools import batched
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import torch

from coala_lib.corpora.librispeech import load_split
from coala_lib.corpora.splits import Split
from coala_lib.encoders.audio import SAMPLE_RATE_HZ, read_audio, read_duration
from coala_lib.encoders.device import get_device
from coala_lib.encoders.hub import load_pretrained
from coala_lib.errors import CoalaError
from coala_lib.evaluation.baselines.hotwords import FasterWhisper
from coala_lib.reports.benchmarks import measurement
from coala_lib.reports.benchmarks.measurement import Row, run_in_subprocess, sample_shared_list, time_call
from coala_lib.settings import CtcHeadSettings
from coala_lib.transcribing.recognizer import Recognizer

STOCK, WHISPER = "Stock transformers", "faster-whisper small"
ONE_BY_ONE, BATCHED = "one by one", "batched"
COMMAND_RUN_COUNT = 4


@dataclass(frozen=True)
class SpeedBenchmark:
    """slow_utterances: those of the slowest systems. size: the list's length, except in the rows of `other_sizes`."""

    utterances: int = 24
    slow_utterances: int = 6
    size: int = 5000
    other_sizes: tuple[int, ...] = (0, 209_291)
    stock_batch_size: int = 4

    def run(self) -> dict[str, pd.DataFrame]:
        split = load_split().sample(self.utterances)
        speed, commands = [], []
        for index, (name, variables) in enumerate(measurement.get_instruction_sets().items()):
            speed.append(self.measure_systems(split, variables, is_complete=not index).assign(instruction_set=name))
            commands.append(self.measure_commands(split, variables).assign(instruction_set=name))
        return measurement.save_tables(self, speed=pd.concat(speed), startup=pd.concat(commands))

    def measure_systems(self, split: Split, variables: dict[str, str], is_complete: bool) -> pd.DataFrame:
        """Unless `is_complete`, measure only the baseline and the default."""
        run, subset = partial(run_in_subprocess, variables=variables), split.sample(self.slow_utterances)
        sizes = [self.size, *self.other_sizes * is_complete]
        rows = run(time_stock, split, "float32", [1, *[self.stock_batch_size] * is_complete])
        rows += run(time_recognizer, split, "transducer", sizes)
        if is_complete:
            rows += run(time_stock, subset, "bfloat16", [1])
            rows += run(time_recognizer, split, "transducer", sizes[:1], variables={"COALA_PRECISION": "float32"})
            rows += run(time_recognizer, split, "ctc", sizes[:1])
            rows += run(time_recognizer, subset, "coala", sizes[:1], [BATCHED])
            rows += run(time_whisper, split, self.size) if find_spec("faster_whisper") else []
        return tabulate_speedups(rows)

    def measure_commands(self, split: Split, variables: dict[str, str]) -> pd.DataFrame:
        """Time whole processes. $COALA_HOME is empty at first, so the first transcription converts the weights."""
        paths = sorted((utterance.path for utterance in split), key=read_duration)
        with TemporaryDirectory() as directory:
            (list_path := Path(directory, "list.txt")).write_text("\n".join(sample_shared_list(split, self.size)))
            run = partial(time_process, os.environ | variables | {"COALA_HOME": directory})
            transcribe = "-m", "coala_lib", "transcribe", "--entities", list_path
            pairs = [(run("-c", "import torch"), run(*transcribe, paths[0])) for _ in range(COMMAND_RUN_COUNT)]
            imports, clips = map(pd.DataFrame, zip(*pairs, strict=True))
            # A child's peak memory is at least that of this process, which hides the small one of an import.
            rows = {"import torch": imports[["seconds"]][1:].median(), "one clip, first run": clips.iloc[0]}
            rows |= {"one clip, later runs": clips[1:].median(), "all the files": pd.Series(run(*transcribe, *paths))}
        table = pd.DataFrame(rows).T.rename_axis("command").reset_index()
        return table.assign(ratio=table["seconds"] / table["seconds"][0])


def tabulate_speedups(rows: Sequence[Row]) -> pd.DataFrame:
    """`speedup` is the first row's real-time factor divided by each row's."""
    table = pd.DataFrame(rows)
    real_time_factor = table["seconds"] / table["audio_seconds"]
    return table.assign(speedup=real_time_factor[0] / real_time_factor)


def time_files(transcribe: Callable[[list[Path]], object], split: Split, warm_up_count: int = 1) -> Row:
    paths = [utterance.path for utterance in split]
    transcribe(paths[-warm_up_count:])
    seconds = time_call(transcribe, paths)[1]
    return {"files": len(paths), "audio_seconds": sum(map(read_duration, paths)), "seconds": seconds}


def time_stock(split: Split, precision: str, batch_sizes: Sequence[int]) -> list[Row]:
    """Batches hold files of similar length, which minimizes their padding."""
    name, dtype = CtcHeadSettings.encoder, getattr(torch, precision)
    model = load_pretrained("AutoModelForTDT", name, dtype=dtype, use_kernels=None).to(get_device())
    processor = load_pretrained("AutoProcessor", name)

    def transcribe(batch_size: int, paths: list[Path]) -> None:
        for batch in batched(sorted((read_audio(path).numpy() for path in paths), key=len), batch_size):
            inputs = processor(list(batch), sampling_rate=SAMPLE_RATE_HZ, return_tensors="pt").to(model.device, dtype)
            processor.batch_decode(model.generate(**inputs).sequences, skip_special_tokens=True)

    return [
        {"system": STOCK, "precision": precision, "entries": 0, "mode": BATCHED if size > 1 else ONE_BY_ONE}
        | time_files(partial(transcribe, size), split, size)
        for size in batch_sizes
    ]


def time_recognizer(
    split: Split, backend: str, sizes: Sequence[int], modes: Sequence[str] = (ONE_BY_ONE, BATCHED)
) -> list[Row]:
    """Time from paths and a Python list to transcripts. Only the first of `sizes` is timed in all the `modes`."""
    recognizer, rows = Recognizer.load(backend=backend), []
    names = {"system": f"{backend} backend", "precision": str(recognizer.speech_lm.encoder.dtype).split(".")[1]}

    def transcribe(mode: str, entities: list[str], paths: list[Path]) -> list[object]:
        if mode == BATCHED:
            return list(recognizer.transcribe_each(paths, entities))
        return [recognizer.transcribe(path, entities) for path in paths]

    for size in sizes:
        compile_seconds = time_call(recognizer.compile_list, entities := sample_shared_list(split, size))[1]
        for mode in modes if size == sizes[0] else modes[-1:]:
            row = names | {"entries": size, "mode": mode, "compile_seconds": compile_seconds}
            rows.append(row | time_files(partial(transcribe, mode, entities), split, warm_up_count=4))
    return rows


def time_whisper(split: Split, size: int) -> list[Row]:
    model, entities = FasterWhisper(), sample_shared_list(split, size)
    row = {"system": WHISPER, "precision": "int8", "entries": size, "mode": ONE_BY_ONE}
    return [row | time_files(lambda paths: [model.transcribe(path, entities) for path in paths], split)]


def time_process(environment: dict[str, str], *arguments: str | Path) -> Row:
    """Return the duration and the peak memory of a Python process."""
    process = subprocess.Popen([sys.executable, *arguments], env=environment, stdout=subprocess.DEVNULL)
    (_, status, usage), seconds = time_call(os.wait4, process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise CoalaError(f"python {arguments[0]} {arguments[1]} exited with status {process.returncode}.")
    return {"seconds": seconds, "peak_gigabytes": measurement.get_peak_gigabytes(usage)}
