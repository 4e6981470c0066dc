from dataclasses import replace
from types import SimpleNamespace

import pytest

from coala_lib import Recognizer
from coala_lib.entities import ListRecipe
from coala_lib.evaluation import results
from coala_lib.evaluation.conflict import summarize_conflict
from coala_lib.evaluation.runner import retrieve
from coala_lib.loss_comparison import LossBenchmarkSettings, LossComparison
from coala_lib.reports.benchmarks import losses, paper
from coala_lib.reports.rendering import render_template
from coala_lib.reports.results import track_results
from coala_lib.settings import Schedule
from coala_lib.stage2 import loss_study


def test_nested_lists_rank_as_if_each_were_scored_alone(scorer, corpus):
    system, split = Recognizer.load(scorer.run.folder).system, corpus.dev.with_entities().sample(2)
    for nested in paper.retrieve_nested(system, split, [ListRecipe(25, spoken=False), ListRecipe(25), ListRecipe(60)]):
        expected = retrieve(system.speech_lm, system.ranker, split, nested.recipe)
        assert nested.get_ranks() == expected.get_ranks()
        for item, full in zip(nested.ranked, expected.ranked, strict=True):
            assert item.ranking.scores == pytest.approx(
                {c.entity: c.score for c in full.ranking.candidates[:20]}, abs=1e-4
            )
    assert paper.summarize_recall(nested)["recall"] == pytest.approx(expected.summary()["Recall#20"])


def test_tables_are_stored_and_rendered_beside_the_published_figures(scorer, corpus, tmp_path, monkeypatch):
    test_set = corpus.dev.with_entities()
    monkeypatch.setattr(results, "REPORTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(paper.LibriSpeech, "load", lambda _: SimpleNamespace(tests=[test_set]))
    paper.run_paper(scorer.run.folder, paper.PaperSettings(utterances=1, list_sizes=(10, 30)))
    stored = results.read_results(results.get_results_directory(results.BENCH))
    rows = stored["paper"]["table"].query("system == 'COALA'")
    assert list(rows["list"]) == ["no list", "oracle", "N = 10, none spoken", "N = 10", "N = 30"]
    assert render_template("paper.md.j2", bench=stored).count(" 1.77 ") == 1


def test_loss_benchmark_stores_its_traces_and_reusable_baselines(profile, corpus, speech_lm, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "REPORTS_DIRECTORY", tmp_path)
    monkeypatch.setattr(losses, "select_misrecognized", lambda _, split: split)
    benchmark = LossBenchmarkSettings(seeds=2, text_steps=1, audio_steps=2, distractors=5)
    settings = replace(profile.scorer, schedule=Schedule(9, 1, 1e-3), text_warmup=Schedule(9, 1, 1e-3))
    dev_set = corpus.dev.with_entities().sample(2)
    study, recipe = benchmark.plan_study(settings), ListRecipe(benchmark.distractors)
    comparison = LossComparison(speech_lm, corpus.train, dev_set, study, recipe, results.BENCH)
    losses.measure_losses(comparison, benchmark)
    stored = results.read_results(results.get_results_directory(results.BENCH))
    list_counts = summarize_conflict(stored["traces"]["table"]).groupby("loss")["lists"].sum()
    assert list_counts.to_dict() == dict.fromkeys(loss_study(settings), benchmark.seeds * benchmark.audio_steps)
    assert set(stored["scores"]["table"]["ranker"]) == set(loss_study(settings))
    assert set(stored["one_list"]["table"].query("spoken")["entity"]) == set(dev_set.spoken(dev_set.example()))
    assert "DPD − Disc" in render_template("losses.md.j2", bench=stored)
    track_results(results.BENCH)
    assert replace(comparison).stored.equals(comparison.baselines())
