"""Test the paper's claim that DPD beats MPD, which beats Disc, with equal budgets and several seeds."""

from itertools import combinations, product

import pandas as pd

from coala_lib.entities import ListRecipe
from coala_lib.evaluation.conflict import aggregate_histories, tabulate_scores
from coala_lib.evaluation.results import BENCH, save_result
from coala_lib.evaluation.runner import select_misrecognized
from coala_lib.evaluation.tables import compute_score_histograms
from coala_lib.loss_comparison import (
    BASELINES_TABLE,
    LossBenchmarkSettings,
    LossComparison,
    paired,
    summarize_by_seed,
    tabulate_ranks,
)
from coala_lib.scorer import PlainScorer

PAPER_ORDER = ("DPD", "MPD", "Disc")
# The ranges of the number of positives in an utterance.
POSITIVE_GROUPS = {"any": (1, 100), "1": (1, 1), "2 or 3": (2, 3), "4 or more": (4, 100)}
EXAMPLE_DISTRACTORS = 3


def run_losses() -> None:
    """A second call resumes."""
    settings = LossBenchmarkSettings()
    measure_losses(settings.create_comparison(), settings)


def measure_losses(comparison: LossComparison, settings: LossBenchmarkSettings) -> None:
    """Store the comparison, its ranks, and the tables `traces`, `scores` and `one_list` of notebooks 3 and 4."""
    speech_lm, dev_set = comparison.speech_lm, comparison.dev_set
    runs, retrievals = comparison.train_and_retrieve(comparison.study)
    example, ranks = select_misrecognized(speech_lm, dev_set).example(), tabulate_ranks(retrievals)
    entities = dev_set.sample_list(example, ListRecipe(EXAMPLE_DISTRACTORS))
    ranking = PlainScorer.load(runs["Disc", 0].folder).rank(speech_lm.hear(example), entities)
    tables = {
        BASELINES_TABLE: ranks,
        "losses": summarize_by_seed(ranks),
        "loss_differences": compare_losses(ranks),
        "traces": pd.concat(aggregate_histories({name: run}) for (name, _), run in runs.items()),
        "scores": compute_score_histograms({name: item for (name, seed), item in retrievals.items() if seed == 0}),
        "one_list": tabulate_scores(ranking, dev_set.spoken(example)),
    }
    provenance = {"command": "coala bench --only losses", "benchmark": settings, "conditions": comparison.conditions}
    counts = {"utterances": ranks["utterance"].nunique(), "entities": len(ranks) // len(runs)}
    for name, table in tables.items():
        save_result(BENCH, name, table, **provenance, **counts)


def compare_losses(ranks: pd.DataFrame) -> pd.DataFrame:
    """Return the paired difference of each two losses of PAPER_ORDER, for each group of utterances."""
    tables, positive_counts = [], ranks.groupby("utterance")["entity"].transform("nunique")
    for (group, bounds), (first, second) in product(POSITIVE_GROUPS.items(), combinations(PAPER_ORDER, 2)):
        if len(subset := ranks[positive_counts.between(*bounds)]):
            table = paired(subset[subset["loss"] == first], subset[subset["loss"] == second])
            entity_count = len(subset.drop_duplicates(["utterance", "entity"]))
            tables.append(table.assign(loss=first, positives=group, entities=entity_count))
    return pd.concat(tables)
