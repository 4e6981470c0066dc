import shutil
from dataclasses import replace

import pytest
import torch
from safetensors.torch import load_file

from coala_lib.cascade_training import train_cascade
from coala_lib.encoders.language_model import MAX_TOKENS_WITHOUT_CHECKPOINTING
from coala_lib.errors import CoalaError
from coala_lib.evaluation.conflict import aggregate_histories, summarize_conflict
from coala_lib.losses import disc_loss, dpd_loss, mpd_loss
from coala_lib.settings import Schedule
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage1 import define_speech_lm_run, train_speech_lm
from coala_lib.stage2 import define_scorer_run, train_scorer
from coala_lib.storage.files import read_json, write_json
from coala_lib.storage.migrations import FORMAT_VERSION
from coala_lib.storage.runs import Run
from coala_lib.training import Phase, loop


def test_stage_2_does_not_modify_stage_1(profile, corpus, speech_lm):
    before = {name: weight.clone() for name, weight in speech_lm.state_dict().items()}
    stored = (speech_lm.run.folder / "weights.safetensors").read_bytes()
    train_scorer(speech_lm, corpus.train, disc_loss, replace(profile.scorer, seed=1, log_loss_weight=0.1))
    train_cascade(speech_lm, corpus.train, replace(profile.cascade, seed=1))
    assert all(torch.equal(weight, before[name]) for name, weight in speech_lm.state_dict().items())
    assert (speech_lm.run.folder / "weights.safetensors").read_bytes() == stored


def test_stage_1_updates_every_zero_initialized_weight(speech_lm):
    weights = load_file(speech_lm.run.folder / "weights.safetensors")
    assert {"frontend.ctc.weight", "frontend.projection.weight"} < weights.keys()
    assert any("lora_B" in name for name in weights)
    assert [name for name, weight in weights.items() if not weight.any()] == []


def test_interrupted_run_resumes_to_the_same_weights(profile, corpus, monkeypatch):
    settings = replace(profile.speech_lm, ctc_warmup=Schedule(2, 2, 1e-3), seed=2)
    run = train_speech_lm(corpus.train, settings).run
    expected = load_file(run.folder / "weights.safetensors")
    shutil.rmtree(run.folder)

    steps, get_learning_rate = [], Phase.get_learning_rate

    def interrupt_fourth_step(phase, index):
        steps.append((phase.name, index))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return get_learning_rate(phase, index)

    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr(Phase, "get_learning_rate", interrupt_fourth_step)
    with pytest.raises(KeyboardInterrupt):
        train_speech_lm(corpus.train, settings)
    assert not run.finished
    train_speech_lm(corpus.train, settings)
    assert steps[4:] == [("Stage 1", 1), ("Stage 1", 2), ("Stage 1", 3)]
    torch.testing.assert_close(load_file(run.folder / "weights.safetensors"), expected)
    assert sorted(path.name for path in run.folder.iterdir()) == ["history.json", "run.json", "weights.safetensors"]


def test_a_finished_run_is_not_trained_again(profile, corpus, speech_lm, scorer, monkeypatch):
    monkeypatch.setattr(loop, "train", None)
    assert train_scorer(speech_lm, corpus.train, dpd_loss, profile.scorer).run.folder == scorer.run.folder


def test_other_settings_data_or_loss_make_another_run(profile, corpus, speech_lm):
    first, *rest = corpus.train
    relabeled = replace(corpus.train, utterances=(replace(first, text="other words"), *rest))
    runs = [
        define_speech_lm_run(corpus.train, profile.speech_lm),
        define_speech_lm_run(relabeled, profile.speech_lm),
        define_speech_lm_run(corpus.train, replace(profile.speech_lm, ctc_weight=0.5)),
        define_scorer_run(speech_lm, corpus.train, dpd_loss, profile.scorer),
        define_scorer_run(speech_lm, corpus.train, mpd_loss, profile.scorer),
        define_scorer_run(speech_lm, corpus.train, dpd_loss, replace(profile.scorer, entities=7)),
    ]
    assert len({run.folder for run in runs}) == len(runs)


def test_losses_share_their_initialization_and_batches(profile, corpus, speech_lm):
    def wrapped_disc_loss(scores, spoken):
        return disc_loss(scores, spoken)

    runs = [train_scorer(speech_lm, corpus.train, loss, profile.scorer).run for loss in (disc_loss, wrapped_disc_loss)]
    assert runs[0].folder != runs[1].folder
    torch.testing.assert_close(*(load_file(run.folder / "weights.safetensors") for run in runs))
    conflict = (
        summarize_conflict(aggregate_histories({"built-in": runs[0], "custom": runs[1]}))
        .groupby("loss")[["lists", "probes"]]
        .sum()
    )
    assert conflict["lists"].tolist() == [6, 6]
    assert conflict["probes"]["built-in"] > conflict["probes"]["custom"] == 0


def test_a_loss_that_is_not_finite_stops_training(profile, corpus, speech_lm):
    with pytest.raises(CoalaError, match="became nan"):
        train_scorer(speech_lm, corpus.train, lambda scores, _: scores.sum() * torch.nan, profile.scorer)


def test_run_records_its_provenance(profile, speech_lm):
    record = speech_lm.run.record
    assert (record["format_version"], record["seed"]) == (FORMAT_VERSION, 0)
    assert record["versions"]["torch"] in torch.__version__
    assert record["machine"]["cores"] >= 1
    assert speech_lm.settings == profile.speech_lm


def test_a_newer_format_or_another_kind_of_run_is_rejected(speech_lm, scorer, tmp_path):
    with pytest.raises(CoalaError, match="not a finished run"):
        SpeechLm.load(tmp_path)
    with pytest.raises(CoalaError, match="holds a scorer"):
        SpeechLm.load(scorer.run.folder)
    write_json(tmp_path / "run.json", read_json(speech_lm.run.folder / "run.json") | {"format_version": 99})
    with pytest.raises(CoalaError, match="Upgrade"):
        SpeechLm.load(tmp_path)


def test_activation_checkpointing_gives_the_same_weights(profile, corpus, monkeypatch):
    settings = replace(profile.speech_lm, seed=3)
    run = train_speech_lm(corpus.train, settings).run
    expected = load_file(run.folder / "weights.safetensors")
    shutil.rmtree(run.folder)
    monkeypatch.setitem(MAX_TOKENS_WITHOUT_CHECKPOINTING, torch.float32, 0)
    train_speech_lm(corpus.train, settings)
    torch.testing.assert_close(load_file(run.folder / "weights.safetensors"), expected)


def test_lazy_language_model_load_leaves_the_random_state_unchanged(speech_lm):
    model = type(speech_lm).load(speech_lm.run.folder)
    state = torch.get_rng_state()
    assert model.lm.width
    assert torch.get_rng_state().equal(state)


def test_run_stores_the_weights_with_the_lowest_dev_loss_across_an_interruption(tmp_path, monkeypatch):
    model, run, weights, dev_losses = torch.nn.Linear(1, 1, bias=False), Run(tmp_path), [], [3.0, 1.0, None, 2.0]

    def validate():
        weights.append(model.weight.clone())
        if (dev_loss := dev_losses.pop(0)) is None:
            raise KeyboardInterrupt
        return dev_loss

    phase = Phase(
        "Test", Schedule(7, 1, 0.1), [0], int, lambda _: (model.weight.sum(), {}), validate=validate, validation_count=3
    )
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        loop.train(model, [phase], run, seed=0)
    loop.train(model, [phase], run, seed=0)
    assert run.history.dropna().set_index("step")["dev_loss"].to_dict() == {2: 3.0, 4: 1.0, 6: 2.0}
    assert run.read_weights()["weight"] == weights[1] != weights[-1]
    assert not any(tmp_path.glob("checkpoint*"))


@pytest.mark.parametrize(("dependencies", "expected_indices"), [("same code", [2, 3]), ("other code", [0, 1, 2, 3])])
def test_checkpoint_is_resumed_only_with_the_same_dependencies(dependencies, expected_indices, tmp_path, monkeypatch):
    model, indices = torch.nn.Linear(1, 1), []

    def compute_loss(step):
        indices.append(step.index)
        if indices == [0, 1, 2]:
            raise KeyboardInterrupt
        return model(torch.ones(1)).sum(), {}

    phases = [Phase("Test", Schedule(4, 1, 0.1), [0], int, compute_loss)]
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(KeyboardInterrupt):
        loop.train(model, phases, Run(tmp_path, {"dependencies": "same code"}), seed=0)
    indices[:] = [-1]
    loop.train(model, phases, Run(tmp_path, {"dependencies": dependencies}), seed=0)
    assert indices[1:] == expected_indices
    assert not any(tmp_path.glob("checkpoint*"))
