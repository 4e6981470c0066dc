"""Figures of the losses and of the scores that they produce."""

from collections.abc import Sequence

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from coala_lib.evaluation.conflict import MAX_POSITIVES, PERIOD_COUNT
from coala_lib.evaluation.runner import Retrieval
from coala_lib.metrics.recall import compute_recall
from coala_lib.plots.theme import BLUE, GREY, RED, create_figure, get_colors

MASK_COLORS = {"masked": "white", "attends to the prefix": GREY, "attends to its own entity": BLUE}
MAX_DRAWN_PREFIX_TOKENS = 12


def attention_mask(mask: Tensor, entity_tokens: Sequence[str]) -> Figure:
    """Draw the (queries, keys) bool mask of a packed row, which ends with `entity_tokens`. A long prefix is cut."""
    prefix_length = len(mask) - len(entity_tokens)
    start = max(0, prefix_length - MAX_DRAWN_PREFIX_TOKENS)
    visible_fraction = mask[prefix_length:, prefix_length:].sum() / (len(entity_tokens) * (len(entity_tokens) + 1) / 2)
    title = f"Each entity reads only the prefix and itself: {visible_fraction:.0%} of the causal pairs of entity tokens"
    figure, (axes,) = create_figure(title, height=6.0)
    classes = mask.cpu().int()
    classes[:, prefix_length:] *= 2
    colors = ListedColormap(list(MASK_COLORS.values()))
    axes.pcolormesh(classes[start:, start:], cmap=colors, vmin=0, vmax=2, edgecolors="0.9", linewidth=0.5)
    labels = [f"prefix {index}" for index in range(start, prefix_length)]
    labels += [token.replace(" ", "_") for token in entity_tokens]
    ticks = [index + 0.5 for index in range(len(labels))]
    axes.set_xticks(ticks, labels, rotation=90, fontsize=8, parse_math=False)
    axes.set_yticks(ticks, labels, fontsize=8, parse_math=False)
    axes.set(xlabel="key: the token that is read", ylabel="query: the token that reads", aspect="equal")
    axes.invert_yaxis()
    handles = [Patch(facecolor=color, edgecolor="0.6", label=label) for label, color in MASK_COLORS.items()]
    axes.legend(handles=handles, loc="upper right")
    return figure


def recall_curves(retrievals: Sequence[Retrieval], top: int = 10) -> Figure:
    """Draw Recall#X against X. The title compares the first and the last retrieval at X = `top`."""
    ends = ((r.split.name, compute_recall(r.get_ranks(), top) or 0) for r in (retrievals[0], retrievals[-1]))
    figure, (axes,) = create_figure(f"Recall#{top} is " + ", and ".join(f"{r:.0f}% on {name}" for name, r in ends))
    for retrieval in retrievals:
        label = f"{retrieval.split.name}, {retrieval.recipe.name}"
        sns.ecdfplot(retrieval.get_ranks(), stat="percent", label=label, ax=axes)
    axes.axvline(top, color="black", linewidth=0.8)
    axes.set(xscale="log", xlabel="X, the number of top entities", ylabel="Recall#X (%)", ylim=(0, 103))
    axes.xaxis.set_major_formatter("{x:g}")
    axes.legend(loc="lower right")
    return figure


def score_distributions(histograms: pd.DataFrame) -> Figure:
    spoken = histograms[histograms["kind"] == "spoken"]
    means = (spoken["score"] * spoken["share"]).groupby(spoken["ranker"], sort=False).sum()
    title = "Mean score of a spoken entity: " + ", ".join(f"{name} {mean:+.1f}" for name, mean in means.items())
    figure, axes_array = create_figure(title, columns=len(means), sharey=True)
    for axes, (name, rows) in zip(axes_array, histograms.groupby("ranker", sort=False), strict=True):
        for kind, color in get_colors(rows["kind"]).items():
            group = rows[rows["kind"] == kind]
            axes.fill_between(group["score"], 100 * group["share"], step="mid", color=color, alpha=0.6, label=kind)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=name, xlabel="score (logit)")
    axes_array[0].set(ylabel="entities of its kind (%)")
    figure.legend(*axes_array[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def gradient_field(field: pd.DataFrame) -> Figure:
    decreases = (field["push1"] < 0) | (field["push2"] < 0)
    loss_names = " and ".join(field.loc[decreases, "loss"].unique()) or "no loss"
    title = f"A positive's score decreases (orange arrows) under {loss_names}"
    figure, axes_array = create_figure(title, columns=field["loss"].nunique(), height=3.6, sharey=True)
    for axes, (name, rows) in zip(axes_array, field.groupby("loss", sort=False), strict=True):
        colors = [RED if is_decreased else GREY for is_decreased in decreases[rows.index]]
        axes.quiver(*(rows[column] for column in ("s1", "s2", "push1", "push2")), color=colors, scale=8, width=0.007)
        axes.set(title=name, xlabel="score of positive 1 (logit)", aspect="equal")
    axes_array[0].set(ylabel="score of positive 2 (logit)")
    return figure


def pushes(table: pd.DataFrame) -> Figure:
    """Draw `conflict.tabulate_gradients`. A bar to the right increases a score."""
    losses = list(table.columns[3:])
    decreases = {loss: table["spoken"] & (table[loss] < -1e-6) for loss in losses}
    loss_names = " and ".join(loss for loss in losses if decreases[loss].any())
    title = f"A positive's score decreases (orange) under {loss_names or 'no loss'}"
    figure, axes_array = create_figure(title, len(losses), sharex=True, sharey=True)
    labels = [f"{row.entity} ({row.score:+.1f})" for row in table.itertuples()]
    for axes, loss in zip(axes_array, losses, strict=True):
        colors = [RED if decreases[loss][i] else BLUE if table["spoken"][i] else GREY for i in table.index]
        axes.bar_label(axes.barh(range(len(table)), table[loss], color=colors), fmt="{:+z.2f}", padding=2, fontsize=8)
        axes.axvline(0, color="black", linewidth=0.8)
        axes.set(title=loss, xlabel="negative gradient, −∂L/∂s", xlim=(-1.45, 1.45))
    axes_array[0].set_yticks(range(len(table)), labels, parse_math=False)
    axes_array[0].set(ylabel="entity (its score)")
    axes_array[0].invert_yaxis()
    return figure


def conflict_in_time(conflict: pd.DataFrame) -> Figure:
    name = conflict["loss"].iloc[0]
    first, last = conflict.loc[conflict["loss"] == name, "pushed_down"].iloc[[0, -1]]
    title = f"{name} decreases {first:.0f}% of the positives' scores as training starts, and {last:.0f}% as it ends"
    figure, (axes,) = create_figure(title)
    _plot_by_loss(axes, conflict, "period", "pushed_down")
    axes.set(xlabel=f"period of training, out of {PERIOD_COUNT}", ylabel="positives decreased (%)")
    return figure


def paired_differences(compared: pd.DataFrame) -> Figure:
    """Draw `loss_comparison.paired`."""
    significant_count = ((compared["difference_low"] > 0) | (compared["difference_high"] < 0)).sum()
    title = f"{significant_count} of {len(compared)} differences from a baseline have a 95% interval that excludes zero"
    figure, axes_array = create_figure(title, columns=compared["measure"].nunique(), height=3.0, sharey=True)
    for axes, (measure, rows) in zip(axes_array, compared.groupby("measure", sort=False), strict=True):
        colors = list(get_colors(rows["baseline"]).values())
        axes.hlines(rows["baseline"], rows["difference_low"], rows["difference_high"], colors=colors, linewidth=3)
        axes.scatter(rows["difference"], rows["baseline"], color=colors, s=70)
        axes.axvline(0, color="black", linewidth=0.8)
        unit = "ranks; lower is better" if "rank" in measure else "points; higher is better"
        axes.set(title=measure, xlabel=f"yours minus the baseline's\n({unit})", ymargin=0.2)
    axes_array[0].invert_yaxis()
    return figure


def loss_floors(floors: pd.DataFrame) -> Figure:
    loss_names = " and ".join(floors.query("value > 0.01")["loss"].unique()) or "no loss"
    figure, (axes,) = create_figure(f"A perfect scorer has a nonzero loss under {loss_names}")
    theory = floors.drop_duplicates("positives")
    axes.plot(theory["positives"], theory["ln |P|"], color=GREY, linewidth=7, alpha=0.4, label="ln |P|")
    _plot_by_loss(axes, floors, "positives", "value")
    axes.set(xlabel="positives in the list, |P|", ylabel="loss (nats)")
    return figure


def measured_conflict(conflict: pd.DataFrame) -> Figure:
    maxima = conflict.groupby("loss", sort=False)["pushed_down"].max()
    title = "Positives whose score decreases, at most: " + ", ".join(f"{n} {v:.0f}%" for n, v in maxima.items())
    labels = {
        "pushed_down": "positives decreased (%)",
        "cosine": "cosine of their gradients",
        "late_loss": "late training loss (nats)",
    }
    figure, axes_array = create_figure(title, columns=len(labels), height=3.8)
    for axes, (column, label) in zip(axes_array, labels.items(), strict=True):
        _plot_by_loss(axes, conflict, "positives", column, legend=axes is axes_array[0])
        axes.set(xlabel=f"positives, capped at {MAX_POSITIVES}", ylabel=label)
    figure.legend(*axes_array[0].get_legend_handles_labels(), loc="outside lower center", ncols=len(maxima))
    axes_array[0].get_legend().remove()
    return figure


def _plot_by_loss(axes: Axes, table: pd.DataFrame, x: str, y: str, legend: bool = True) -> None:
    palette = get_colors(table["loss"])
    sns.lineplot(table, x=x, y=y, hue="loss", style="loss", markers=True, palette=palette, legend=legend, ax=axes)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
