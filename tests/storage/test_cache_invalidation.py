"""A change to anything that determines a result gives a new cache key or a new run."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

from coala_lib.cascade import Cascade
from coala_lib.cascade_training import define_cascade_run
from coala_lib.entities import ORACLE
from coala_lib.evaluation.runner import open_cache, retrieve
from coala_lib.losses import dpd_loss
from coala_lib.settings import Schedule
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage1 import define_speech_lm_run, train_speech_lm
from coala_lib.stage2 import define_scorer_run
from coala_lib.storage import fingerprints
from coala_lib.storage.paths import PACKAGE_DIRECTORY


def add_to_weight(path, name):
    weights = {key: tensor.clone() for key, tensor in load_file(path).items()}
    save_file(weights | {name: weights[name] + 1}, path, {"format": "pt"})


def append_source(monkeypatch, filename, text="\nEDITED = True\n"):
    path = PACKAGE_DIRECTORY / filename
    monkeypatch.setitem(fingerprints._SOURCES_AT_IMPORT, path, fingerprints._SOURCES_AT_IMPORT[path] + text.encode())


def test_replaced_weights_give_new_rankings(speech_lm, cascade, corpus, tmp_path):
    directory, split = cascade.run.folder.copy(tmp_path / cascade.run.name), corpus.dev.with_entities()

    def rank_split():
        return [item.ranking for item in retrieve(speech_lm, Cascade.load(directory), split, ORACLE).ranked]

    before = rank_split()
    assert Cascade.load(directory).key == cascade.key
    add_to_weight(directory / "weights.safetensors", "base_mlp.4.bias")
    assert rank_split() != before


def test_replaced_stage_1_weights_give_new_stage_2_runs(profile, corpus, speech_lm, scorer, cascade, tmp_path):
    directory = speech_lm.run.folder.copy(tmp_path / speech_lm.run.name)
    assert define_cascade_run(SpeechLm.load(directory), corpus.train, profile.cascade).folder == cascade.run.folder
    add_to_weight(directory / "weights.safetensors", "frontend.ctc.weight")
    replaced = SpeechLm.load(directory)
    assert open_cache(replaced, "rankings").path != open_cache(speech_lm, "rankings").path
    assert not define_cascade_run(replaced, corpus.train, profile.cascade).finished
    assert not define_scorer_run(replaced, corpus.train, dpd_loss, profile.scorer).finished


def test_precision_is_part_of_the_cache_keys(speech_lm, corpus, monkeypatch):
    utterance, float32_path = corpus.dev.utterances[0], open_cache(speech_lm, "rankings").path
    speech_lm.hear(utterance)
    monkeypatch.setenv("COALA_PRECISION", "bfloat16")
    reloaded = SpeechLm.load(speech_lm.run.folder)
    assert reloaded.features.select_missing([utterance]) == [utterance]
    assert open_cache(reloaded, "rankings").path != float32_path


@pytest.mark.parametrize("filename", ["spotting/keyword_spotter.py", "decoding/viterbi.py", "entities/phonetics.py"])
def test_edited_source_gives_a_new_cache_and_run(filename, profile, corpus, speech_lm, cascade, monkeypatch):
    cache_path = open_cache(speech_lm, "rankings", cascade.key).path
    append_source(monkeypatch, filename)
    assert open_cache(speech_lm, "rankings", cascade.key).path != cache_path
    assert not define_cascade_run(speech_lm, corpus.train, profile.cascade).finished
    assert define_speech_lm_run(corpus.train, profile.speech_lm).folder == speech_lm.run.folder


def test_edited_encoder_source_gives_a_new_encoder_cache(speech_lm, monkeypatch):
    key = speech_lm.features.key
    append_source(monkeypatch, "encoders/models.py")
    assert SpeechLm.load(speech_lm.run.folder).features.key != key


def test_comment_changes_no_key(profile, corpus, speech_lm, cascade, monkeypatch):
    cache_path = open_cache(speech_lm, "rankings").path
    append_source(monkeypatch, "spotting/keyword_spotter.py", "\n# A comment.\n")
    assert open_cache(speech_lm, "rankings").path == cache_path
    assert define_cascade_run(speech_lm, corpus.train, profile.cascade).folder == cascade.run.folder


def test_changed_model_directory_trains_a_new_run_and_keeps_the_stale_one(profile, corpus, tmp_path):
    model_directory = Path(profile.speech_lm.language_model).copy(tmp_path / "lm")
    settings = replace(profile.speech_lm, language_model=str(model_directory), schedule=Schedule(2, 2, 1e-3))
    stale = train_speech_lm(corpus.train, settings)
    stale_key = stale.key
    add_to_weight(model_directory / "model.safetensors", "model.norm.weight")
    current = train_speech_lm(corpus.train, settings)
    assert current.run.folder != stale.run.folder
    assert define_speech_lm_run(corpus.train, settings).folder == current.run.folder
    assert SpeechLm.load(stale.run.folder).key != stale_key
    torch.testing.assert_close(stale.run.read_weights(), stale.stored_weights, rtol=0, atol=0)
