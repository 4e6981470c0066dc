"""Gradient conflict between an utterance's positives: on example lists, and in the training histories."""

import math
from collections.abc import Mapping, Sequence
from itertools import product

import pandas as pd
import torch

from coala_lib.losses import Loss, score_gradient
from coala_lib.ranking import Ranking
from coala_lib.scorer import UNBIASED
from coala_lib.storage.runs import Run

MAX_POSITIVES = 5  # lists with more positives are rare, so they are counted with these
PERIOD_COUNT = 6


def tabulate_gradients(
    losses: Mapping[str, Loss], entities: Sequence[str], scores: Sequence[float], positive_mask: Sequence[bool]
) -> pd.DataFrame:
    """Return one list, with each loss's negative gradient, −∂L/∂s, at each score."""
    tensors = torch.tensor(list(scores), dtype=torch.float32), torch.tensor(list(positive_mask))
    columns = {name: (-score_gradient(loss, *tensors)).tolist() for name, loss in losses.items()}
    return pd.DataFrame({"entity": list(entities), "spoken": list(positive_mask), "score": list(scores)} | columns)


def tabulate_example_gradients(
    losses: Mapping[str, Loss], positive_count: int, first_score: float, other_score: float, negative_score: float
) -> pd.DataFrame:
    """Use a list of `positive_count` positives, of which all but the first have `other_score`, and two negatives."""
    entities = [*(f"positive {index + 1}" for index in range(positive_count)), "negative 1", "negative 2"]
    scores = [first_score, *[other_score] * (positive_count - 1), negative_score, negative_score]
    return tabulate_gradients(losses, entities, scores, [True] * positive_count + [False, False])


def tabulate_scores(ranking: Ranking, targets: Sequence[str]) -> pd.DataFrame:
    """Return a plain scorer's ranking as the input of a loss, with <unbiased> first."""
    rows = [(c.entity, c.score, c.entity in targets) for c in ranking.candidates]
    return pd.DataFrame([(UNBIASED, ranking.unbiased, not targets), *rows], columns=["entity", "score", "spoken"])


def compute_gradient_field(
    losses: Mapping[str, Loss], negative_score: float = -2.0, limit: float = 4.0
) -> pd.DataFrame:
    """Return −∂L/∂s of two positives s₁ and s₂, on a grid from -limit to limit, beside one fixed negative."""
    mask, grid = torch.tensor([False, True, True]), torch.linspace(-limit, limit, 13).tolist()
    rows = [
        (name, s1, s2, *(-score_gradient(loss, torch.tensor([negative_score, s1, s2]), mask)[1:]).tolist())
        for (name, loss), s1, s2 in product(losses.items(), grid, grid)
    ]
    return pd.DataFrame(rows, columns=["loss", "s1", "s2", "push1", "push2"])


def compute_loss_floors(losses: Mapping[str, Loss], margin: float = 20.0) -> pd.DataFrame:
    """Return the loss of a perfect scorer, whose positives all score +margin and whose negatives -margin."""
    rows = []
    for count in range(1, 9):
        mask = torch.arange(count + 10) >= 10
        scores = torch.where(mask, margin, -margin)
        rows += [(name, count, loss(scores, mask).item(), math.log(count)) for name, loss in losses.items()]
    return pd.DataFrame(rows, columns=["loss", "positives", "value", "ln |P|"])


def aggregate_histories(runs: Mapping[str, Run]) -> pd.DataFrame:
    """Sum each run's steps on speech by training period and by the number of positives in a list.

    spoken, pushed_down: counts of positives. loss_sum: the sum over `lists`. cosine_sum: the sum over `probes`.
    """
    rows: list[tuple] = []
    for name, run in runs.items():
        history = run.history.query("phase == 'Stage 2'").reindex(columns=["lists", "probed_positives", "cosine"])
        for index, (lists, probed_count, cosine) in enumerate(history.itertuples(index=False)):
            period = 1 + index * PERIOD_COUNT // len(history)
            for entry in lists:
                count = entry["positives"]
                rows.append(
                    (name, period, min(count, MAX_POSITIVES), 1, count, entry["pushed_down"], entry["loss"], 0, 0)
                )
            if pd.notna(cosine):
                rows.append((name, period, int(probed_count), 0, 0, 0, 0, 1, cosine))
    columns = ["loss", "period", "positives", "lists", "spoken", "pushed_down", "loss_sum", "probes", "cosine_sum"]
    return pd.DataFrame(rows, columns=columns).groupby(columns[:3], sort=False).sum().reset_index()


def summarize_conflict(traces: pd.DataFrame, by: str = "positives") -> pd.DataFrame:
    """Summarize the result of `aggregate_histories` for each loss, by "positives" or by "period".

    pushed_down: the percentage of positives whose score has a positive gradient.
    late_loss: the mean loss over the second half of training.
    cosine: the mean cosine between two positives' parameter gradients, over `probes` lists.
    """
    totals = traces.groupby(["loss", by]).sum().loc[traces["loss"].unique()]
    late = traces[traces["period"] > PERIOD_COUNT / 2].groupby(["loss", by]).sum()
    columns = {
        "lists": totals["lists"].astype(int),
        "pushed_down": 100 * totals["pushed_down"] / totals["spoken"],
        "late_loss": late["loss_sum"] / late["lists"],
        "probes": totals["probes"].astype(int),
        "cosine": totals["cosine_sum"] / totals["probes"].where(totals["probes"] > 0),
    }
    return pd.DataFrame(columns, index=totals.index).reset_index()
