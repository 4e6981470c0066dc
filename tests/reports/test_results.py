import shutil

import pandas as pd
import pytest

from coala_lib.evaluation import results as storage
from coala_lib.experiment import Experiment
from coala_lib.families.comparison import Comparison
from coala_lib.loss_comparison import LossComparison
from coala_lib.reports import results


def test_publish_keeps_stored_baselines_whose_conditions_match(tmp_path, monkeypatch):
    shutil.copytree(storage.get_tracked_directory("demo"), tracked := tmp_path / "results" / "demo")
    for module in (storage, results):
        monkeypatch.setattr(module, "REPORTS_DIRECTORY", tmp_path)
    storage.get_results_directory("demo").mkdir(parents=True)
    (tmp_path / "demo" / "index.html").touch()
    (storage.get_results_directory("demo") / "new.json").write_bytes((tracked / "runs.json").read_bytes())
    expected = (tracked / "loss_baselines.json").read_bytes()
    monkeypatch.setattr(LossComparison, "conditions", storage.read_results(tracked)["loss_baselines"]["conditions"])
    comparison = LossComparison(None, None, None, None, None, "demo")  # without data or a model, training would raise
    monkeypatch.setattr(Experiment, "loss_comparison", lambda _: comparison)
    monkeypatch.setattr(results, "render_documents", dict)
    results.publish("demo")
    assert (tracked / "new.json").exists()
    assert (tracked / "loss_baselines.json").read_bytes() == expected


def test_only_the_librispeech_tables_that_documents_use_are_tracked(tmp_path, monkeypatch):
    record = (storage.get_tracked_directory("librispeech") / "whisper_route.json").read_bytes()
    monkeypatch.setattr(storage, "REPORTS_DIRECTORY", tmp_path)
    (source := storage.get_results_directory("librispeech")).mkdir(parents=True)
    for name in ("whisper_route", "recognition"):
        (source / f"{name}.json").write_bytes(record)
    results.track_results("librispeech")
    tracked = storage.get_tracked_directory("librispeech")
    assert sorted(path.name for path in tracked.iterdir()) == ["whisper_route.json"]


@pytest.mark.parametrize(
    ("experiment_class", "name", "command"),
    [
        (Experiment, "traces", "coala bench --only losses"),
        (Comparison, "scorecard", "make compare PROFILE=librispeech"),
    ],
)
def test_load_table_returns_the_tracked_table_until_the_profile_stores_one(
    experiment_class, name, command, tmp_path, monkeypatch, capsys
):
    (tmp_path / "results").symlink_to(storage.REPORTS_DIRECTORY / "results")
    monkeypatch.setattr(storage, "REPORTS_DIRECTORY", tmp_path)
    experiment = experiment_class("smoke")
    assert len(experiment.load_table(name)) > 1
    assert capsys.readouterr().out == f"From the stored run of `{command}`.\n"
    storage.save_result(experiment.get_results_name("smoke"), name, pd.DataFrame({"wer": [1.5]}), command="make")
    assert experiment.load_table(name).to_dict("records") == [{"wer": 1.5}]
    assert capsys.readouterr().out == "From your run of `make`.\n"


@pytest.mark.parametrize("results_name", results.FIGURES)
def test_titles_of_the_tracked_figures_fit_their_width(results_name):
    tracked = storage.read_results(storage.get_tracked_directory(results_name))
    for table_name, plot in results.FIGURES[results_name].items():
        figure = plot(tracked[table_name]["table"])
        assert max(text.get_window_extent().width for text in figure.texts) < figure.bbox.width, table_name
