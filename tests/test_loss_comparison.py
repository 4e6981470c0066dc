import runpy
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest

from coala_lib import loss_comparison
from coala_lib.errors import CoalaError
from coala_lib.loss_comparison import create_profile_comparison, paired, tabulate_ranks
from coala_lib.losses import dpd_loss
from coala_lib.settings import Schedule, ScorerSettings
from coala_lib.speech_lm import SpeechLm
from coala_lib.stage2 import train_scorer

make_runs = SimpleNamespace(**runpy.run_path(str(Path(__file__).parent / "fixtures" / "make_runs.py")))
BASELINE_STEP_LOSSES = [2.5073, 3.9363, 2.7565, 2.7095, 3.6657, 2.8227]


def create_ranks(loss_name, get_rank):
    rows = [(loss_name, seed, f"u{index}", "name", get_rank(seed, index)) for seed in range(3) for index in range(40)]
    return pd.DataFrame(rows, columns=["loss", "seed", "utterance", "entity", "rank"])


def test_pairing_cancels_utterance_variance_but_not_seed_variance():
    baseline = create_ranks("DPD", lambda _, index: 10 + index)
    better_on_all_seeds = create_ranks("Yours", lambda _, index: 9 + index)
    better_on_one_seed = create_ranks("Yours", lambda seed, index: 10 + index - 3 * (seed == 0))
    columns = ["difference_low", "difference", "difference_high"]
    assert paired(better_on_all_seeds, baseline).iloc[-1][columns].tolist() == pytest.approx([-1, -1, -1])
    assert paired(better_on_one_seed, baseline).iloc[-1][columns[1:]].tolist() == pytest.approx([-1, 0])
    with pytest.raises(CoalaError, match="same seeds and utterances"):
        paired(better_on_all_seeds, baseline[1:])


def test_rank_counts_only_the_distractors_above_a_target():
    item = SimpleNamespace(utterance=SimpleNamespace(id="u"), ranks={"third": 5, "first": 1, "second": 2})
    table = tabulate_ranks({("DPD", 0): SimpleNamespace(ranked=[item])})
    assert dict(zip(table["entity"], table["rank"], strict=True)) == {"first": 1, "second": 1, "third": 3}


def test_stored_baselines_are_used_only_if_their_conditions_match(profile, corpus, speech_lm, monkeypatch):
    comparison = create_profile_comparison(profile, corpus, speech_lm)
    table = comparison.train(dpd_loss, "DPD")
    results = {loss_comparison.BASELINES_TABLE: {"table": table, "conditions": comparison.conditions}}
    monkeypatch.setattr(loss_comparison, "read_results", lambda _: results)
    matching = create_profile_comparison(profile, corpus, speech_lm)
    assert matching.baselines() is table
    assert not paired(matching.train(dpd_loss), table)["difference"].any()
    other_profile = replace(profile, scorer=replace(profile.scorer, entities=7))
    assert create_profile_comparison(other_profile, corpus, speech_lm).stored is None


def test_small_profile_sample_does_not_reduce_the_comparison_sample(profile, corpus, speech_lm, monkeypatch):
    monkeypatch.setattr(loss_comparison, "select_misrecognized", lambda _, split: split)
    comparison = create_profile_comparison(replace(profile, sample=1), corpus, speech_lm)
    assert len(comparison.sample) == len(corpus.dev) > 1


def test_scorer_training_gives_the_losses_of_the_code_that_trained_the_stored_baselines(corpus, tmp_path, monkeypatch):
    """`conditions` excludes the training code, so a change of its results requires retraining the stored baselines."""
    monkeypatch.chdir(tmp_path)
    make_runs.write_truncated_language_model(make_runs.LANGUAGE_MODEL)
    speech_lm = SpeechLm.load(*make_runs.RUNS_DIRECTORY.glob("version-5/speech-lm-*"))
    features = make_runs.load_encoder_output()
    monkeypatch.setattr(type(speech_lm.features), "fill", lambda *_: None)
    monkeypatch.setattr(type(speech_lm.features), "__getitem__", lambda *_: features)
    schedule = Schedule(steps=3, batch_size=2, learning_rate=1e-2)
    settings = ScorerSettings(log_loss_weight=0.1, hard_negatives=0.5, schedule=schedule, text_warmup=schedule)
    history = train_scorer(speech_lm, corpus.train, dpd_loss, settings).run.history
    assert history["loss"].tolist() == pytest.approx(BASELINE_STEP_LOSSES, abs=1e-3)
