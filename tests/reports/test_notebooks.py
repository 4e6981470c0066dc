import json
import re
import shutil
from contextlib import contextmanager
from unittest.mock import patch

import nbformat
import papermill
import pytest
from jupyter_client import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient import NotebookClient

from coala_lib.cli import main
from coala_lib.errors import CoalaError
from coala_lib.evaluation.results import REPORTS_DIRECTORY, get_comparison_name, read_results
from coala_lib.profiles import get_profile
from coala_lib.reports import notebooks
from coala_lib.reports.pages import CORE, FAMILIES
from coala_lib.storage.paths import NOTEBOOK_DIRECTORY

SOURCES = sorted(NOTEBOOK_DIRECTORY.glob("*.ipynb"))
NUMBERED = notebooks.list_notebooks(CORE)
UNNUMBERED = [path for path in SOURCES if not path.name[0].isdigit()]
SOLUTIONS = [path.parent / "solutions" / path.name for path in SOURCES]
LOSS_NAMES = {
    "Disc": "the discriminative loss",
    "MPD": "the multi-positive discriminative loss",
    "DPD": "the decoupled point-wise discriminative loss",
}
RESET_KERNEL = """
%reset -f
import gc, os, ipywidgets, matplotlib.pyplot
ipywidgets.Widget.close_all()
matplotlib.pyplot.close("all")
os.chdir({directory!r})
gc.collect()
%reset -f
"""


def get_relative_name(path):
    return path.relative_to(NOTEBOOK_DIRECTORY).as_posix()


@pytest.fixture(scope="module")
def shared_kernel():
    """Return a context manager in which papermill reuses one kernel, because each new one must import torch."""
    manager, execute_notebook = AsyncKernelManager(), papermill.execute_notebook
    run_sync(manager.start_kernel)(extra_arguments=notebooks.FIGURE_FORMATS)

    def execute_in_shared_kernel(*arguments, cwd, **options):
        reset_cell = nbformat.v4.new_code_cell(RESET_KERNEL.format(directory=str(cwd)))
        NotebookClient(nbformat.v4.new_notebook(cells=[reset_cell]), manager).execute()
        return execute_notebook(*arguments, km=manager, request_save_on_cell_execute=False, **options)

    yield lambda: patch.object(papermill, "execute_notebook", execute_in_shared_kernel)
    run_sync(manager.shutdown_kernel)(now=True)


@pytest.fixture(scope="module")
def smoke_file(profile, tmp_path_factory):
    """The smoke profile with the `profile` fixture's language model, as a file."""
    path = tmp_path_factory.mktemp("profile") / "small-smoke.toml"
    path.write_text(
        f"""
        based_on = "smoke"
        speech_lm.language_model = '{profile.speech_lm.language_model}'
        speech_lm.adapter_width = {profile.speech_lm.adapter_width}
        whisper.speech_lm.language_model = '{profile.speech_lm.language_model}'
        """,
        encoding="utf-8",
    )
    return str(path)


@contextmanager
def generate_report(shared_kernel, command, profile_file):
    """Run `coala reproduce` or `coala compare`, yield the report's directory, and then delete it."""
    name = get_profile(profile_file).directory_name
    directory = REPORTS_DIRECTORY / (name if command == "reproduce" else get_comparison_name(name))
    try:
        with shared_kernel():
            assert main([command, "--profile", profile_file]) == 0
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)


@pytest.fixture(scope="module")
def report(shared_kernel, smoke_file):
    with generate_report(shared_kernel, "reproduce", smoke_file) as directory:
        yield directory


@pytest.fixture(scope="module")
def comparison(shared_kernel, smoke_file):
    with generate_report(shared_kernel, "compare", smoke_file) as directory:
        yield directory


@pytest.mark.parametrize("path", SOURCES + SOLUTIONS, ids=get_relative_name)
def test_stored_without_outputs_and_takes_the_profile(path):
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert not any(cell.outputs or cell.execution_count for cell in cells)
    # papermill only warns when a notebook has no such parameter.
    assert cells[0].metadata.tags == ["parameters"]
    assert cells[0].source.startswith("profile_name = ")


@pytest.mark.parametrize(("path", "solutions"), list(zip(SOURCES, SOLUTIONS, strict=True)), ids=lambda path: path.stem)
def test_opens_with_a_question_and_ends_with_exercises_that_have_solutions(path, solutions):
    first, *_, further_reading, last = nbformat.read(path, 4).cells
    assert re.match(r"# .*\n\n\*\*.*\?\*\*", first.source)
    solution_count = sum(cell.source.startswith("## Exercise") for cell in nbformat.read(solutions, 4).cells)
    assert len(re.findall(r"^\d\. ", last.source, re.MULTILINE)) == solution_count
    assert solution_count in (2, 3, 4)
    assert re.fullmatch(r"## Further reading\n(\n- [^*]+, \*[^*]+\*,[^*]+)+", further_reading.source)


@pytest.mark.parametrize("path", SOURCES + SOLUTIONS, ids=get_relative_name)
def test_each_loss_is_spelled_out_in_the_first_paragraph_that_names_it(path):
    texts = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "markdown"]
    paragraphs = [" ".join(paragraph.split()) for text in texts for paragraph in text.split("\n\n")]
    for abbreviation, name in LOSS_NAMES.items():
        assert name in next((text for text in paragraphs if re.search(rf"\b{abbreviation}\b", text)), name)


@pytest.mark.parametrize("stem", ["02_stage1_speech_lm", "03_stage2_scorer"])
def test_the_manual_step_gives_the_loss_of_the_training_loop(report, stem):
    """The report exists only if each assertion in its notebooks passed."""
    cells = nbformat.read(report / f"{stem}.ipynb", 4).cells
    (check,) = (cell for cell in cells if "loss-check" in cell.metadata.tags)
    assert check.execution_count
    assert "assert_close(loss.detach(), compute_loop_loss(" in check.source
    before, after = re.search(r"on this batch goes from ([\d.]+) to ([\d.]+)", json.dumps(cells)).groups()
    assert float(after) < float(before)


def test_notebook_in_a_fresh_kernel_names_its_missing_prerequisite(tmp_path, monkeypatch):
    monkeypatch.setenv("COALA_HOME", str(tmp_path))
    (profile_path := tmp_path / "tiny.toml").write_text("source = {train = 1, dev = 1, test = 1}")
    with pytest.raises(CoalaError, match=re.escape(f"Run notebooks/{NUMBERED[2].name} first")):
        notebooks.execute_notebook(NUMBERED[3], tmp_path / "early.ipynb", str(profile_path))


def test_the_conflict_notebook_runs_in_a_fresh_kernel_without_models(tmp_path, monkeypatch):
    for variable in ("COALA_HOME", "HF_HOME", "HF_HUB_CACHE"):
        monkeypatch.setenv(variable, str(tmp_path / "empty"))
    (tmp_path / "never-run.toml").write_text("")
    notebook = notebooks.execute_notebook(NUMBERED[4], tmp_path / "conflict.ipynb", str(tmp_path / "never-run.toml"))
    assert json.dumps(notebook).count("From the stored run of `coala bench --only losses`") == 3
    assert not (tmp_path / "empty").exists()


def test_every_numbered_notebook_runs_and_its_tables_and_figures_are_exported(report):
    results = read_results(report / "results")
    systems = {row.get("system") for result in results.values() for row in result["rows"]}
    assert {"K-Prompt + prompt", "whisper-tiny + second pass", "With COALA's scorer + edit"} <= systems
    assert {"Cascade + edit", "Cascade + prompt", "Plain DPD + prompt", "Whisper cascade + edit"} <= systems
    assert "With phrases + edit" in systems
    assert r"\toprule" in (report / "tables" / "recognition.tex").read_text(encoding="utf-8")
    for source in NUMBERED[1:]:
        assert (report / "figures" / f"{source.stem}-1.pdf").read_bytes().startswith(b"%PDF")


def test_every_family_is_trained_and_measured(comparison):
    results = read_results(comparison / "results")
    scorecard = results["scorecard"]["table"].set_index("system")
    trained = ["Context attention", "Dynamic vocabulary", "Predictor + CTC", "Distilled + CTC", "Rescoring + list"]
    assert (scorecard.loc[trained, ["unaided_wer", "pace", "training_minutes"]] > 0).all(axis=None)
    assert scorecard.loc["Whisper's prompt", "training_minutes"] == 0
    assert results["robustness"]["table"].groupby(["system", "filter"]).ngroups == 10
    assert "synthetic" in results["rescoring"]["data"]


@pytest.mark.parametrize("path", [*UNNUMBERED, *SOLUTIONS], ids=get_relative_name)
def test_the_other_notebooks_and_the_solutions_run(report, comparison, shared_kernel, smoke_file, path, tmp_path):
    with shared_kernel():
        notebook = notebooks.execute_notebook(path, tmp_path / path.name, smoke_file)
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")


@pytest.mark.parametrize("width", [1280, 375], ids=["laptop", "phone"])
@pytest.mark.parametrize(
    ("fixture_name", "kind"), [("report", CORE), ("comparison", FAMILIES)], ids=["reproduce", "compare"]
)
def test_every_page_renders_offline(fixture_name, kind, browser, width, request):
    report = request.getfixturevalue(fixture_name)
    page, external_urls = browser.new_page(viewport={"width": width, "height": 800}, offline=True), []
    page.on("request", lambda request: request.url.startswith(("file:", "data:")) or external_urls.append(request.url))
    page.goto((report / "index.html").as_uri())
    for index in range(len(notebooks.list_notebooks(kind)) + 1):
        page.locator("header a").nth(index).click()
        page.wait_for_function("() => [...document.querySelectorAll('audio')].every(audio => audio.duration > 0.5)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].every(image => image.naturalWidth && image.alt)")
        uses_narrow_layout = page.locator("figure img").evaluate_all("all => all.map(i => i.currentSrc != i.src)")
        assert set(uses_narrow_layout) <= {width < 600}
        assert not re.search(r"\$|\\frac|Warning|it/s|clip/s|step/s|%\|", page.inner_text("main"))
        assert "transformers" in page.inner_text("footer")
        assert all((report / link.get_attribute("href")).exists() for link in page.locator("a").all())
        if index:
            assert page.locator(".code:visible").count()
            page.get_by_label("Show code").uncheck()
            assert not page.locator(".code:visible").count()
    page.goto((report / ("03_stage2_scorer.html" if kind is CORE else "07_whisper_decoder.html")).as_uri())
    assert page.locator("math mfrac").first.bounding_box()["height"] > 25
    assert page.locator("audio").count()
    assert not external_urls


def test_every_numbered_notebook_runs_the_paper_profile_on_a_manifest(shared_kernel, small_paper):
    with generate_report(shared_kernel, "reproduce", str(small_paper)) as directory:
        assert read_results(directory / "results")["paper"]["data"] == "The recordings of calls.csv"
        assert "Plain DPD + prompt" in (directory / "index.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["reproduce", "--profile", "dmeo"], "demo, librispeech"), (["results", "--profile", "smoke"], "not for smoke")],
)
def test_invalid_profile_is_rejected(arguments, message, capsys):
    assert main(arguments) == 1
    assert message in capsys.readouterr().err
