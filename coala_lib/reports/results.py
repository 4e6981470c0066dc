"""Rewrite the tracked results: the JSON files, their figures, RESULTS.md and the generated blocks of the docs."""

import re
import shutil
from collections.abc import Callable
from pathlib import Path

from matplotlib.figure import Figure

from coala_lib import plots
from coala_lib.errors import CoalaError
from coala_lib.evaluation.conflict import summarize_conflict
from coala_lib.evaluation.results import (
    BENCH,
    COMPARISON,
    REPORTS_DIRECTORY,
    get_comparison_name,
    get_results_directory,
    get_tracked_directory,
    read_results,
)
from coala_lib.experiment import Experiment
from coala_lib.loss_comparison import BASELINES_TABLE
from coala_lib.reports.pages import CORE, FAMILIES
from coala_lib.reports.rendering import render_template
from coala_lib.storage.paths import PROJECT_DIRECTORY

TRACKED_PROFILES = ("librispeech", "demo", "classroom")
# The other tables of the librispeech profile are not tracked, since `coala bench` measures the weights that it trains.
LIBRISPEECH_TABLES = ("with_scorer", "whisper_route")
FIGURES: dict[str, dict[str, Callable[..., Figure]]] = {
    BENCH: {
        "scores": plots.score_distributions,
        "traces": lambda table: plots.measured_conflict(summarize_conflict(table)),
        **{f"cascade_{name}": plot for name, plot in CORE.figures.items()},
    },
    COMPARISON: FAMILIES.figures | {"robustness": plots.distractors},
}
# Group 2 names the template that fills the block.
GENERATED_BLOCK = re.compile(r"(<!-- make results: (\w+) -->\n).*?(?=<!-- end -->)", re.DOTALL)


def publish(profile: str) -> Path:
    """Copy the profile's completed reports and the last benchmark to reports/results, and render the documents."""
    if profile not in TRACKED_PROFILES:
        raise CoalaError(f"Results are tracked for {', '.join(TRACKED_PROFILES)}, not for {profile}.")
    names = [profile, COMPARISON] if get_comparison_name(profile) == COMPARISON else [profile]
    if not (completed := [name for name in names if (REPORTS_DIRECTORY / name / "index.html").exists()]):
        raise CoalaError(f"Run `make reproduce PROFILE={profile}` to completion first.")
    if profile in completed and profile != "librispeech":  # the loss benchmark stores that profile's baselines
        update_loss_baselines(Experiment(profile))
    for name in (*completed, BENCH):
        track_results(name)
    for path, text in render_documents().items():
        path.write_text(text, encoding="utf-8")
    return REPORTS_DIRECTORY / "RESULTS.md"


def update_loss_baselines(experiment: Experiment) -> None:
    """Train and store the baselines of `your_own_loss`, unless the tracked ones have the same conditions."""
    if (comparison := experiment.loss_comparison()).stored is None:
        provenance = {"conditions": comparison.conditions, "command": f"make results PROFILE={experiment.profile.name}"}
        experiment.save_table(BASELINES_TABLE, comparison.baselines(), **provenance)


def track_results(name: str) -> None:
    """Copy the tables of reports/`name` to reports/results, and redraw the figure of each copied table that has one."""
    for table_name, result in read_results(source := get_results_directory(name)).items():
        if name != "librispeech" or table_name in LIBRISPEECH_TABLES:
            (directory := get_tracked_directory(name)).mkdir(parents=True, exist_ok=True)
            shutil.copy(source / f"{table_name}.json", directory)
            if plot := FIGURES.get(name, {}).get(table_name):
                plot(result["table"]).savefig(directory / f"{table_name}.png", dpi=110)


def render_documents() -> dict[Path, str]:
    """Return the expected text of each document, given the tracked results."""
    results = {name: read_results(get_tracked_directory(name)) for name in (*TRACKED_PROFILES, BENCH)}
    results["compared"] = read_results(get_tracked_directory(COMPARISON))
    texts = {REPORTS_DIRECTORY / "RESULTS.md": render_template("RESULTS.md.j2", **results)}
    for path in (PROJECT_DIRECTORY / "README.md", *PROJECT_DIRECTORY.glob("docs/*.md")):
        text = path.read_text(encoding="utf-8")
        texts[path] = GENERATED_BLOCK.sub(lambda m: m[1] + render_template(f"{m[2]}.md.j2", **results), text)
    return texts
