"""The paper profile on a CPU, with a small Whisper and a few recordings."""

import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from coala_lib.cli import main
from coala_lib.corpora.librispeech import StandardLibriSpeech
from coala_lib.encoders import cache
from coala_lib.entities import ListRecipe
from coala_lib.evaluation import evaluate
from coala_lib.experiment import Experiment
from coala_lib.profiles import PROFILES, get_profile
from coala_lib.reports.benchmarks.estimate import estimate_cost
from coala_lib.reports.rendering import render_template
from coala_lib.settings import Schedule
from coala_lib.stage1 import train_speech_lm
from coala_lib.storage.runs import Run
from coala_lib.training import loop
from coala_lib.training.provenance import get_provenance

CHECKPOINT_EVERY_STEP = """
import sys, coala_lib.cli, coala_lib.training.loop
coala_lib.training.loop.CHECKPOINT_SECONDS = 0
sys.exit(coala_lib.cli.main())
"""


def launch_training(launcher, profile, home):
    environment = os.environ | {"COALA_HOME": str(home), "COALA_PRECISION": "float32", "OMP_NUM_THREADS": "1"}
    command = [sys.executable, *launcher, "train", "--profile", str(profile), "--loss", "DPD"]
    return subprocess.Popen(command, env=environment)


def assert_same_runs(home, other):
    directories = sorted((home / "runs").iterdir())
    assert [directory.name.rpartition("-")[0] for directory in directories] == ["scorer", "speech-lm"]
    for directory in directories:
        pair = directory, other / "runs" / directory.name
        actual, expected = (Run(path).history for path in pair)
        assert actual["loss"].tolist() == pytest.approx(expected["loss"].tolist(), abs=1e-3)
        actual, expected = (load_file(path / "weights.safetensors") for path in pair)
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
        # These are initialized to zero, so their norm is that of the whole update.
        lora_names = [name for name in actual if "lora_B" in name]
        assert lora_names
        assert all((actual[name] - expected[name]).norm() < 0.01 * actual[name].norm() for name in lora_names)


@pytest.fixture(scope="module")
def single_process_home(small_paper, tmp_path_factory):
    home = tmp_path_factory.mktemp("one")
    assert launch_training(["-m", "coala_lib"], small_paper, home).wait() == 0
    return home


def test_the_profile_holds_the_papers_settings():
    paper = PROFILES["paper"]
    stage_1, stage_2 = paper.speech_lm, paper.scorer
    assert (stage_1.encoder, stage_1.stride, stage_1.frame_tokens) == ("openai/whisper-large-v2", 4, True)
    assert (stage_1.schedule.epochs, stage_2.schedule.epochs, stage_2.entities) == (10, 7, 120)
    assert [s.batch_size // s.parts for s in (stage_1.schedule, stage_2.schedule)] == [4, 1]
    assert len(paper.source.train) == 3
    assert replace(PROFILES["paper-100"], name="paper", source=paper.source) == paper


def test_two_processes_match_one(small_paper, single_process_home, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = str(listener.getsockname()[1])
    options = ["--multi_gpu", "--num_processes", "2", "--main_process_port", port, "-m", "coala_lib"]
    assert launch_training(["-m", "accelerate.commands.launch", *options], small_paper, tmp_path).wait() == 0
    assert_same_runs(tmp_path, single_process_home)


def test_a_killed_process_resumes_to_the_same_weights(small_paper, single_process_home, tmp_path):
    process = launch_training(["-c", CHECKPOINT_EVERY_STEP], small_paper, tmp_path)
    while process.poll() is None and not any(tmp_path.glob("runs/*/checkpoint-*.safetensors")):
        time.sleep(0.01)
    process.kill()
    process.wait()
    assert not any(tmp_path.glob("runs/*/run.json"))
    assert launch_training(["-m", "coala_lib"], small_paper, tmp_path).wait() == 0
    assert_same_runs(tmp_path, single_process_home)


def test_experiment_loads_and_evaluates_a_launched_run(small_paper, single_process_home, monkeypatch):
    monkeypatch.setenv("COALA_HOME", str(single_process_home))
    monkeypatch.setattr("coala_lib.training.loop.train", None)
    experiment = Experiment(str(small_paper))
    test, emissions = experiment.corpus.tests[0], experiment.speech_lm.hear(experiment.corpus.dev.example())
    assert len(emissions.audio_tokens) == emissions.draft.frame_count
    assert experiment.speech_lm.frontend.frame_seconds == pytest.approx(0.08)
    result = evaluate(experiment.create_prompt_system("Plain DPD", experiment.load_scorer("DPD")), test, ListRecipe(20))
    assert [output.id for output in result.outputs] == [utterance.id for utterance in test]
    assert result.errors.biased.words


def test_training_reads_only_each_batch_and_keeps_a_bounded_history(profile, corpus, monkeypatch):
    loaded_paths, load = [], cache.load_file
    monkeypatch.setattr(cache, "load_file", lambda path: loaded_paths.append(path) or load(path))
    monkeypatch.setattr(loop, "MAX_LOGGED_STEPS", 3)
    large = replace(corpus.train, utterances=corpus.train.utterances * 500)
    run = train_speech_lm(large, replace(profile.speech_lm, schedule=Schedule(9, 2, 1e-4, parts=2))).run
    assert len(loaded_paths) == 9 * 2
    assert (run.history["step"].tolist(), run.step_count) == ([0, 3, 6, 8], 9)


def test_an_unknown_loss_is_rejected_before_any_download(capsys):
    assert main(["train", "--profile", "paper", "--loss", "dpdd"]) == 1
    assert "MPD, DPD" in capsys.readouterr().err


def test_an_estimate_scales_a_few_steps_to_the_whole_corpus(small_paper, librispeech_sample, home):
    small, before = get_profile(str(small_paper)), set(home.rglob("*"))
    stage_1 = replace(small.speech_lm, ctc_warmup=Schedule(0, 1, 0))
    table = estimate_cost(replace(small, source=StandardLibriSpeech(), speech_lm=stage_1))
    assert table["passes"].tolist() == pytest.approx([281_241, 2 * 281_241, 281_241], abs=10)
    assert (table[["seconds", "gigaflops", "operators"]] > 0).all(axis=None)
    assert table["gigabytes"][0] == pytest.approx(961 * 3600 * 50 * 384 * 2 / 1e9, rel=0.01)
    assert set(home.rglob("*")) == before
    assert "133 GB" in render_template(
        "estimate.md.j2", bench={"estimate": get_provenance() | {"table": table, "command": "", "data": ""}}
    )
