from dataclasses import replace
from unittest.mock import patch

import pandas as pd
import pytest

from coala_lib.corpora.commands import Commands
from coala_lib.corpora.librispeech import PUBLISHED_RECIPE, load_published_split
from coala_lib.evaluation import results
from coala_lib.metrics.score_files import read_references, score_files
from coala_lib.profiles import PROFILES
from coala_lib.reports.benchmarks.cascade import CascadeBenchmark
from coala_lib.reports.benchmarks.librispeech import LibriSpeechBenchmark
from coala_lib.reports.benchmarks.losses import compare_losses
from coala_lib.reports.rendering import render_template
from coala_lib.spotting.biasing_list import BiasingList


@pytest.fixture
def published_split(librispeech_sample, test_data, monkeypatch):
    monkeypatch.setenv("COALA_REFERENCES", str(test_data / "biasing-benchmark" / "ref"))
    return load_published_split("test-clean")


def test_published_lists_are_used_for_their_recipe(published_split, test_data):
    lines = (test_data / "biasing-benchmark" / "ref" / "test-clean.biasing_100.tsv").read_text().splitlines()
    utterance = published_split.utterances[0]
    (line,) = (line for line in lines if line.startswith(utterance.id))
    entities = published_split.sample_list(utterance, PUBLISHED_RECIPE)
    assert line.endswith("[" + ", ".join(f'"{entity}"' for entity in entities) + "]")


def test_hypothesis_files_score_as_the_table_does(recognizer, published_split, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "REPORTS_DIRECTORY", tmp_path)
    split, benchmark = published_split.with_entities(3).sample(2), LibriSpeechBenchmark(harm_size=10)
    table = benchmark.measure_split(recognizer.system, split, [100], {"default": -0.5}, "subset").set_index("list")
    directory = tmp_path / "bench" / "librispeech" / "subset"
    references = directory / "ref" / "test-clean.tsv"
    assert len(read_references(references)) == 2
    for name, pattern in (("no list", "*.no_list.tsv"), ("N = 100", "*.biasing_100.tsv")):
        (errors,) = score_files(references, list((directory / "hyp").glob(pattern)), ()).values()
        assert errors.rates == pytest.approx({rate: table[rate][name] for rate in errors.rates})


def test_cascade_benchmark_agrees_with_the_rare_word_benchmark(recognizer, published_split, tmp_path, monkeypatch):
    monkeypatch.setattr(results, "REPORTS_DIRECTORY", tmp_path)
    sizes = {"list_sizes": (10, 20), "usual_size": 20, "plain_size": 10, "stride": 1, "sample": 1}
    benchmark = CascadeBenchmark(
        replace(PROFILES["librispeech"], commands=Commands(test=1), prompted_whisper=None, **sizes)
    )
    utterances = sorted(published_split.with_entities(), key=lambda utterance: len(utterance.text))[:2]
    split = published_split.with_utterances(utterances)
    benchmark.corpus = replace(benchmark.corpus, tests=(split,))
    with patch.object(BiasingList, "__init__", autospec=True, side_effect=BiasingList.__init__) as compile_list:
        benchmark.run()
    assert sum(len(call.args[1]) >= len(split.words.rare) for call in compile_list.call_args_list) == 1

    stored = results.read_results(results.get_results_directory(results.BENCH))
    table = stored["cascade_recognition"]["table"].query("system == 'Cascade + edit'").set_index("list")
    expected = LibriSpeechBenchmark(harm_size=20).measure_split(recognizer.system, split, [10], {"default": -0.5})
    assert table["wer"][expected["list"]].tolist() == pytest.approx(expected["wer"].tolist(), abs=1e-3)
    assert stored["cascade_harm_curves"]["table"]["system"].unique().tolist() == [
        f"{name} + edit" for name in ("Spotter", "Up to evidence", "Up to coverage", "Up to sound", "Cascade")
    ]
    assert "Plain DPD + prompt" in render_template("cascade.md.j2", bench=stored)


def test_recall_first_threshold_has_the_lowest_b_wer_within_the_harm_limit():
    rows = [(-0.5, 5.0, 0.0), (-1, 4.0, 0.1), (-2, 4.0, 0.3), (-3, 1.0, 0.6)]
    sweep = pd.DataFrame(rows, columns=["threshold", "b_wer", "harm"]).assign(list="N = 1000")
    assert LibriSpeechBenchmark(max_dev_harm=0.5).select_threshold(sweep) == -1


def test_losses_are_compared_within_each_group_of_utterances():
    rows = [
        (loss, seed, f"{positives}-{index}", entity, 9 if loss == "Disc" and positives == 4 else 1, positives)
        for loss in ("DPD", "MPD", "Disc")
        for seed in range(2)
        for positives in (1, 4)
        for index in range(3)
        for entity in range(positives)
    ]
    table = compare_losses(pd.DataFrame(rows, columns=["loss", "seed", "utterance", "entity", "rank", "positives"]))
    gains = table.query("measure == 'Recall#5' and loss == 'DPD'").set_index(["baseline", "positives"])["difference"]
    assert gains["Disc"].to_dict() == {"any": 80, "1": 0, "4 or more": 100}
    assert not gains["MPD"].any()
