import csv
import ctypes
import gc
import os
import platform
import shutil
import wave
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
import torch
from hypothesis import settings
from playwright.sync_api import sync_playwright
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

from coala_lib import Recognizer
from coala_lib.cascade_training import train_cascade
from coala_lib.corpora.synthesis import load_voice
from coala_lib.encoders import models
from coala_lib.encoders.hub import load_pretrained
from coala_lib.losses import dpd_loss
from coala_lib.profiles import PROFILES
from coala_lib.stage1 import train_speech_lm
from coala_lib.stage2 import train_scorer
from coala_lib.storage.fingerprints import fingerprint

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Group the tests for `--dist loadgroup`: one worker runs each file, and one runs all that load Parakeet."""
    parakeet_paths = {item.path for item in items if {"recognizer", "default_recognizer"} & {*item.fixturenames}}
    for item in items:
        item.add_marker(pytest.mark.xdist_group("parakeet" if item.path in parakeet_paths else item.path.stem))


@pytest.fixture(scope="session", autouse=True)
def home(tmp_path_factory):
    """Isolate the tests from the user's runs and data, and use float32 so that tolerances can be tight."""
    directory = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("COALA_HOME", str(directory))
        patch.setenv("COALA_PRECISION", "float32")
        for name in ("COALA_LIBRISPEECH", "COALA_WORD_LISTS", "COALA_PROFILE"):
            patch.delenv(name, raising=False)
        if data_directory := os.environ.get("COALA_TEST_DATA"):
            patch.setenv("COALA_SNIPS", str(Path(data_directory, "snips").resolve()))
        yield directory


@pytest.fixture(scope="module", autouse=True)
def release_weights():
    """Yield a function that frees the encoders' weights, and call it after each file.

    A Parakeet model takes 2.5 GB in float32. An encoder reloads its weights at its next `encode`.
    """

    def unload_encoders():
        if loaded := [encoder for encoder in models._INSTANCES.values() if "_model" in vars(encoder)]:
            for encoder in loaded:
                encoder.unload()
            gc.collect()
            if platform.libc_ver()[0] == "glibc":  # it keeps freed blocks of up to 32 MB in the process
                ctypes.CDLL(None).malloc_trim(0)

    yield unload_encoders
    unload_encoders()


@pytest.fixture(scope="session")
def test_data():
    if not os.environ.get("COALA_TEST_DATA"):
        pytest.skip("COALA_TEST_DATA is not set; see docs/development.md")
    return Path(os.environ["COALA_TEST_DATA"]).resolve()


@pytest.fixture
def librispeech_sample(test_data, monkeypatch):
    """Point the corpus loaders at the LibriSpeech sample and the benchmark's word lists."""
    monkeypatch.setenv("COALA_LIBRISPEECH", str(directory := test_data / "librispeech-sample" / "LibriSpeech"))
    monkeypatch.setenv("COALA_WORD_LISTS", str(test_data / "biasing-benchmark" / "words"))
    return directory


@pytest.fixture(scope="session")
def recognizer(test_data):
    """The bundled CTC backend."""
    return Recognizer.load(backend="ctc")


@pytest.fixture(scope="session")
def default_recognizer(test_data):
    """The bundled transducer backend."""
    return Recognizer.load()


@pytest.fixture(scope="session")
def profile(tmp_path_factory):
    """The smoke profile with a random two-layer language model."""
    smoke = PROFILES["smoke"]
    name, directory = smoke.speech_lm.language_model, tmp_path_factory.mktemp("tiny-lm")
    sizes = {"hidden_size": 72, "head_dim": 8, "intermediate_size": 96, "num_hidden_layers": 2}
    torch.manual_seed(0)
    AutoModelForCausalLM.from_config(load_pretrained(AutoConfig, name, **sizes)).save_pretrained(directory)
    load_pretrained(AutoTokenizer, name).save_pretrained(directory)
    return replace(smoke, speech_lm=replace(smoke.speech_lm, language_model=str(directory), adapter_width=32))


@pytest.fixture(scope="session")
def corpus(profile):
    return profile.source.load()


@pytest.fixture(scope="session")
def speech_lm(profile, corpus):
    return train_speech_lm(corpus.train, profile.speech_lm)


@pytest.fixture(scope="session")
def scorer(profile, corpus, speech_lm):
    return train_scorer(speech_lm, corpus.train, dpd_loss, profile.scorer)


@pytest.fixture(scope="session")
def cascade(profile, corpus, speech_lm):
    return train_cascade(speech_lm, corpus.train, profile.cascade)


@pytest.fixture(scope="session")
def emissions(corpus, speech_lm):
    return speech_lm.hear(corpus.dev.with_entities().utterances[0])


@pytest.fixture(scope="session")
def manifest(corpus, tmp_path_factory):
    """The smoke corpus as a user's manifest: capitals, punctuation, digits, and phrases among the entities."""
    directory = tmp_path_factory.mktemp("own data")
    rows = [("Audio", "Transcript", "Entities", "Split")]
    for split in corpus.splits:
        for utterance in split:
            shutil.copy(utterance.path, directory / f"{utterance.id}.wav")
            text = utterance.text.capitalize().replace(" nine", " 9") + "."
            entities = [*map(str.title, split.spoken(utterance)), " ".join(utterance.text.split()[:2])]
            rows.append((f"{utterance.id}.wav", text, "; ".join(entities), split.name))
    with (directory / "calls.csv").open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)
    return directory / "calls.csv"


@pytest.fixture(scope="session")
def small_paper(profile, manifest):
    """The paper profile with a small Whisper, a tiny language model and the manifest's few recordings."""
    path = manifest.with_name("small-paper.toml")
    path.write_text(
        f"""
        based_on = "paper"
        list_sizes = [20, 50]
        usual_size = 50
        plain_size = 20
        paper_sizes = [20]
        sample = 2
        seed_study.list_size = 10
        manifest.file = "calls.csv"
        [speech_lm]
        encoder = "openai/whisper-tiny"
        language_model = '{profile.speech_lm.language_model}'
        adapter_width = 64
        ctc_warmup = {{steps = 60, batch_size = 10, learning_rate = 1e-2, parts = 2}}
        schedule = {{epochs = 2, batch_size = 4}}
        [scorer]
        schedule.epochs = 1
        [cascade]
        distractors = 200
        evidence_warmup.steps = 20
        coverage.steps = 2
        sound.steps = 2
        context.steps = 2
        confidence.steps = 2
    """,
        encoding="utf-8",
    )
    return path


@pytest.fixture
def launch_browser():
    """Return a function that starts Chromium with command-line flags."""
    names = (os.environ.get("COALA_BROWSER"), "chromium", "chromium-browser", "google-chrome")
    if not (executable := next(filter(None, map(shutil.which, filter(None, names))), None)):
        pytest.skip("Chromium is not on the PATH; see docs/development.md")
    with sync_playwright() as playwright:
        yield lambda *flags: playwright.chromium.launch(executable_path=executable, args=flags)


@pytest.fixture
def browser(launch_browser):
    return launch_browser()


@pytest.fixture(scope="session")
def say(tmp_path_factory):
    """Return a function that synthesizes a sentence once, and returns the path of its WAV file."""
    directory = tmp_path_factory.mktemp("speech")

    @cache
    def synthesize_file(text, speaker="john"):
        path = directory / f"{fingerprint(text, speaker)}.wav"
        with wave.open(str(path), "wb") as file:
            load_voice(speaker).synthesize_wav(text, file)
        return path

    return synthesize_file
