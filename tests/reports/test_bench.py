import os
import subprocess

import pytest
import torch

from coala_lib import Recognizer
from coala_lib.corpora.librispeech import load_split
from coala_lib.errors import CoalaError
from coala_lib.evaluation import results
from coala_lib.reports.benchmarks import measurement, precision, reproduce, scale, speed
from coala_lib.reports.rendering import render_template

STUB_MAKE = """#!/bin/sh
set -eu
test "$*" = reproduce
test -z "${COALA_PROFILE-}"
for directory in "$COALA_HOME" "$HF_HOME" "$UV_CACHE_DIR" "$NUMBA_CACHE_DIR"; do test ! -e "$directory"; done
sleep 0.2
files=$(find . -type f)
mkdir -p reports/demo
echo "$files" > reports/demo/index.html
exit "$STUB_STATUS"
"""


@pytest.fixture(autouse=True)
def _redirect_reports(tmp_path, monkeypatch):
    monkeypatch.setattr(results, "REPORTS_DIRECTORY", tmp_path / "reports")


@pytest.fixture
def _share_recognizer(default_recognizer, librispeech_sample, monkeypatch):
    monkeypatch.setattr(Recognizer, "load", lambda **_: default_recognizer)
    for module in (measurement, scale):
        monkeypatch.setattr(module, "run_in_subprocess", lambda function, *arguments, **_: function(*arguments))


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A repository with one tracked and one untracked file, and a stub `make` on the PATH."""
    (directory := tmp_path / "checkout" / "source").mkdir(parents=True)
    for name in ("tracked.py", "untracked.py"):
        (directory / name).touch()
    for arguments in (["init", "--quiet"], ["add", "source/tracked.py"]):
        subprocess.run(["git", *arguments], cwd=directory.parent, check=True)
    (tmp_path / "make").write_text(STUB_MAKE)
    (tmp_path / "make").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("COALA_PROFILE", "paper")
    monkeypatch.setattr(reproduce, "PROJECT_DIRECTORY", directory.parent)
    return directory.parent


def render_results(template):
    return render_template(template, bench=results.read_results(results.get_results_directory(results.BENCH)))


@pytest.mark.usefixtures("_share_recognizer")
def test_speedups_are_relative_to_the_baseline_of_the_same_instruction_set(monkeypatch):
    def run_fake(function, split, *arguments, variables):
        if function is speed.time_whisper:
            return [{"system": speed.WHISPER, "entries": 20, "seconds": 21.0, "audio_seconds": 9}]
        if function is speed.time_stock:
            names = {"system": speed.STOCK, "precision": arguments[0], "entries": 0, "mode": speed.ONE_BY_ONE}
            return [names | {"audio_seconds": 9, "seconds": 30.0 if "ATEN_CPU_CAPABILITY" in variables else 12.0}]
        return [row | {"seconds": 6.0, "audio_seconds": 18} for row in rows]

    rows = speed.time_recognizer(load_split().sample(1), "transducer", [20, 0])
    assert [(row["entries"], row["mode"]) for row in rows] == [(20, "one by one"), (20, "batched"), (0, "batched")]
    monkeypatch.setattr(speed, "run_in_subprocess", run_fake)
    monkeypatch.setattr(
        speed, "time_process", lambda _, flag, *__: {"seconds": 2 if flag == "-c" else 5, "peak_gigabytes": 1}
    )
    monkeypatch.setattr(measurement, "get_instruction_sets", lambda: {"AVX512": {}, "AVX2": measurement.AVX2_VARIABLES})
    tables = speed.SpeedBenchmark(utterances=1, size=20).run()
    speedups = tables["speed"].query("system == 'transducer backend'").groupby("instruction_set")["speedup"].max()
    assert speedups.to_dict() == pytest.approx({"AVX512": 4, "AVX2": 10})
    assert list(tables["startup"]["ratio"][:4]) == [1, 2.5, 2.5, 2.5]
    assert "| one clip, later runs" in render_results("speed.md.j2")


@pytest.mark.usefixtures("librispeech_sample", "default_recognizer")
def test_stock_baseline_times_every_file():
    (row,) = speed.time_stock(split := load_split().sample(1), "float32", [1])
    assert row["audio_seconds"] == pytest.approx(len(split.utterances[0].load_waveform()) / 16_000)
    assert row["seconds"] > 0


def test_process_reports_its_memory_and_its_failure():
    assert speed.time_process(dict(os.environ), "-c", "b'x' * 300_000_000")["peak_gigabytes"] > 0.3
    with pytest.raises(CoalaError, match="status 3"):
        speed.time_process(dict(os.environ), "-c", "exit(3)")


def test_subprocess_receives_the_variables():
    assert measurement.run_in_subprocess(os.getenv, "COALA_PRECISION", variables={"COALA_PRECISION": "int8"}) == "int8"
    assert os.environ["COALA_PRECISION"] == "float32"


@pytest.mark.usefixtures("_share_recognizer")
def test_scale_and_precision_benchmarks_report_error_rates(monkeypatch):
    monkeypatch.setattr(measurement, "get_instruction_sets", lambda: {"AVX2": {}})
    tables = scale.Scale(minutes=(0.2,), entries=(20,)).run() | precision.PrecisionBenchmark("test-clean", 1, 20).run()
    assert all(f" {mode} " in render_results("scale.md.j2") for mode in ("file", "stream"))
    assert "| float32" in render_results("precision.md.j2")
    assert all(table["wer"].max() < 25 for table in tables.values())


def test_reproduce_is_timed_on_tracked_files_with_empty_caches(checkout, monkeypatch):
    monkeypatch.setenv("STUB_STATUS", "0")
    assert 0.2 <= 60 * reproduce.time_reproduce()["minutes"].item() < 30
    assert (checkout / "reports" / "demo" / "index.html").read_text() == "./source/tracked.py\n"
    expected = f"0 minutes on\n{os.cpu_count()} cores with {torch.backends.cpu.get_cpu_capability()}"
    assert expected in render_results("reproduce.md.j2")


def test_failed_reproduce_stores_nothing(checkout, monkeypatch):
    monkeypatch.setenv("STUB_STATUS", "2")
    with pytest.raises(CoalaError, match="status 2"):
        reproduce.time_reproduce()
    assert not results.REPORTS_DIRECTORY.exists()
    assert not (checkout / "reports").exists()
