"""Figures of the cascade: harm, list size and confidence."""

import pandas as pd
from matplotlib.figure import Figure

from coala_lib.plots.theme import BLUE, GREY, RED, create_figure, get_colors, plot_lines

HARM_TICKS = (0, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)


def trade_off(sweep: pd.DataFrame, harm: float = 0.1) -> Figure:
    """Draw B-WER against harm as the threshold varies. Lower left is better."""
    split, (first, *_, last) = sweep["split"].iloc[0], sweep["system"].unique()
    min_b_wer = sweep[(sweep["harm"] <= harm) & (sweep["split"] == split)].groupby("system")["b_wer"].min()
    clauses = (f"{name} reaches {min_b_wer[name]:.1f}%" for name in (first, last) if name in min_b_wer)
    title = f"B-WER on {split} at the lowest threshold with harm of at most {harm} points: {'; '.join(clauses)}"
    figure, axes_array = create_figure(title, columns=sweep["split"].nunique(), height=4.4)
    for axes, (name, group) in zip(axes_array, sweep.groupby("split", sort=False), strict=True):
        plot_lines(axes, group, "harm", "b_wer", markersize=3)
        axes.set_xscale("symlog", linthresh=0.1)
        ticks = [*(-tick for tick in HARM_TICKS[1:] if -tick >= group["harm"].min()), *HARM_TICKS]
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set(title=name, xlabel="harm: WER added by distractors (points)", ylabel="B-WER (%)")
        axes.set(xlim=(1.1 * min(0, group["harm"].min()) - 0.005, HARM_TICKS[-1]), ylim=(0, None))
    axes_array[0].legend()
    return figure


def list_size(recognition: pd.DataFrame) -> Figure:
    """Draw B-WER, with its 95% interval, for the rows whose list is "N = some number"."""
    sizes = recognition["list"].str.extract(r"^N = (\d+)$")[0].astype(float)
    rows = recognition.assign(size=sizes).dropna(subset="size")
    no_list = recognition[recognition["list"] == "no list"].groupby("split")["b_wer"].first()
    first_line = rows[(rows["system"] == rows["system"].iloc[0]) & (rows["split"] == rows["split"].iloc[0])]
    short, long = first_line.loc[first_line["size"].idxmin()], first_line.loc[first_line["size"].idxmax()]
    title = (
        f"B-WER on {short['split']} is {short['b_wer']:.1f}% with {short['size']:,.0f} distractors, "
        f"and {long['b_wer']:.1f}% with {long['size']:,.0f}"
    )
    figure, axes_array = create_figure(title, columns=rows["split"].nunique(), height=3.8)
    for axes, (split, group) in zip(axes_array, rows.groupby("split", sort=False), strict=True):
        axes.axhline(no_list[split], color=GREY, linestyle="--", label="no list")
        for system, color in get_colors(rows["system"]).items():
            line = group[group["system"] == system].sort_values("size")
            axes.plot(line["size"], line["b_wer"], marker="o", color=color, label=system)
            axes.fill_between(line["size"], line["b_wer_low"], line["b_wer_high"], color=color, alpha=0.2)
        axes.set(title=split, xscale="log", xlabel="distractors in the list", ylabel="B-WER (%)", ylim=(0, None))
        axes.minorticks_off()  # their labels overlap when the sizes span one decade
        axes.xaxis.set_major_formatter("{x:,.0f}")
        if long["size"] <= 10 * short["size"]:
            axes.set_xticks(group["size"].unique())
    axes_array[0].legend()
    return figure


def ranking_time(timings: pd.DataFrame) -> Figure:
    """Draw `milliseconds` against `entries` for each `ranker`."""
    first_line = timings[timings["ranker"] == timings["ranker"].iloc[0]]
    short, long = first_line.iloc[0], first_line.iloc[-1]
    title = (
        f"A list {long['entries'] / short['entries']:,.0f} times as long takes the cascade "
        f"{long['milliseconds'] / short['milliseconds']:.1f} times as long to rank"
    )
    figure, (axes,) = create_figure(title)
    plot_lines(axes, timings, "entries", "milliseconds", by="ranker")
    axes.set(xscale="log", yscale="log", xlabel="entries in the list", ylabel="time for an utterance (ms)")
    axes.legend()
    return figure


def calibration(groups: pd.DataFrame) -> Figure:
    """Draw `tables.measure_calibration`. The title gives the largest gap, since most edits are in the top bin."""
    if groups.empty:
        return create_figure("No edit was made, so there is no confidence to check")[0]
    worst = groups.iloc[(groups["confidence"] - groups["right"]).abs().argmax()]
    title = (
        f"The largest gap is {100 * abs(worst['confidence'] - worst['right']):.0f} points: {worst['entities']:,.0f} "
        f"edits with a mean confidence of {worst['confidence']:.0%} are {worst['right']:.0%} correct"
    )
    figure, (axes,) = create_figure(title)
    axes.vlines(100 * worst["confidence"], 100 * worst["confidence"], 100 * worst["right"], color=RED, linewidth=2)
    axes.plot([0, 100], [0, 100], color=GREY, linestyle="--")
    axes.plot(100 * groups["confidence"], 100 * groups["right"], marker="o", color=BLUE)
    for confidence, accuracy, count in groups[["confidence", "right", "entities"]].to_numpy()[:-1]:
        axes.annotate(f"{count:,.0f}", (100 * confidence, 100 * accuracy), (4, -12), textcoords="offset points")
    axes.set(xlabel="mean confidence (%) of a bin of edits, labeled with its count", ylabel="accuracy (%)")
    return figure
