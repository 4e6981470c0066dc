"""The theme of every figure. A system has the same color throughout."""

import textwrap
from collections.abc import Iterable
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

PALETTE = sns.color_palette("colorblind")
BLUE, ORANGE, GREEN, RED, PURPLE, BROWN, PINK, GREY, _, SKY = PALETTE
COLORS = {
    "Disc": RED,
    "Disc + log loss": ORANGE,
    "MPD": PURPLE,
    "DPD": GREEN,
    "Cascade + edit": BLUE,
    "Cascade + prompt": PINK,
    "Up to evidence + edit": ORANGE,
    "Up to coverage + edit": PURPLE,
    "Up to sound + edit": SKY,
    "Cascade": BLUE,
    "Plain DPD": GREEN,
    "Spotter + edit": BROWN,
    "Whisper's prompt": GREY,
    "Context attention": ORANGE,
    "Dynamic vocabulary": PURPLE,
    "Plain DPD + prompt": GREEN,
    "Predictor + CTC": SKY,
    "Distilled + CTC": SKY,
    "Rescoring + list": BROWN,
    "spoken": BLUE,
    "distractor": GREY,
}
WIDTH_INCHES = 9
TITLE_WIDTH_CHARACTERS = 78


def get_colors(names: Iterable[str]) -> dict[str, Any]:
    return {name: COLORS.get(name, PALETTE[i % len(PALETTE)]) for i, name in enumerate(dict.fromkeys(names))}


def create_figure(
    title: str, columns: int = 1, rows: int = 1, height: float = 3.4, **options: Any
) -> tuple[Figure, Any]:
    """Return a figure and its axes, as a flat array. The title should state the finding."""
    sns.set_theme(style="whitegrid", palette=PALETTE, font_scale=0.9)
    figure = Figure((WIDTH_INCHES, height), layout="constrained")
    figure.suptitle(textwrap.fill(title, TITLE_WIDTH_CHARACTERS), fontweight="bold", parse_math=False)
    return figure, figure.subplots(rows, columns, squeeze=False, **options).ravel()


def plot_lines(axes: Axes, table: pd.DataFrame, x: str, y: str, by: str = "system", **style: Any) -> None:
    """Draw a labeled line for each value of the column `by`."""
    for name, color in get_colors(table[by]).items():
        rows = table[table[by] == name]
        axes.plot(rows[x], rows[y], marker="o", color=color, label=name, **style)
