"""One function for each kind of chart. data.sql says what its rows hold."""

import itertools
import math
import statistics

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

import canvas
from canvas import Row, label

MOST_ROWS = 30
MOST_CELLS = 8
# With a larger share of its transactions not timed, the report gives a cell no percentiles either.
MOST_LEFT_OUT = 0.25
BAND = "#DDDDDD"
STEP = "#009E73"


def percent(ratio: float) -> float:
    return 100 * (ratio - 1)


def factor(ratio: float) -> str:
    """A large change in words, such as 64x slower."""
    if ratio == 1:
        return "same"
    times = f"{max(ratio, 1 / ratio):,.1f}".removesuffix(".0")
    return f"{times}x {'faster' if ratio > 1 else 'slower'}"


def extremes(rows: list[Row]) -> tuple[list[Row], list[str]]:
    """The rows that fit, in their own order, and a remark if some do not."""
    if len(rows) <= MOST_ROWS:
        return rows, []
    ranked, half = sorted(rows, key=lambda row: row["ratio"]), MOST_ROWS // 2
    kept = {id(row) for row in ranked[:half] + ranked[-half:]}
    remark = f"the {half} worst and the {half} best of {len(rows)}"
    return [row for row in rows if id(row) in kept], [remark]


def verdict_keys(rows: list[Row]) -> list[Line2D]:
    return [
        Line2D([], [], color=colour, marker=marker, linestyle="", label=verdict)
        for verdict, (colour, marker) in canvas.VERDICTS.items()
        if any(row["verdict"] == verdict for row in rows)
    ]


def forest(rows: list[Row]) -> Figure:
    rows, remarks = extremes(rows)
    figure = canvas.new_figure("Change, with its interval", 1.2 + 0.24 * len(rows), remarks)
    axes, margin = figure.add_subplot(), math.log1p(rows[0]["margin"])
    # On a scale of logarithms, half and double are equally far.
    ends = [math.log(row[end]) for row in rows for end in ("low", "ratio", "high") if row[end]]
    pad = 0.06 * (max(*ends, margin) - min(*ends, -margin))
    left, right = min(*ends, -margin) - pad, max(*ends, margin) + pad
    axes.axvspan(-margin, margin, color=BAND)
    axes.axvline(0, color="black", linewidth=0.6)
    for place, row in enumerate(rows):
        colour, marker = canvas.VERDICTS[row["verdict"]]
        low, high = row["low"], row["high"]
        bounds = [math.log(low) if low else left, math.log(high) if high else right]
        axes.plot(bounds, [place] * 2, color=colour, linestyle="-" if low and high else ":")
        axes.plot(math.log(row["ratio"]), place, color=colour, marker=marker)
    changes = MaxNLocator(8, steps=[1, 2, 5, 10]).tick_values(*map(math.expm1, (left, right)))
    ticks = [1 + change for change in changes if change > -1]
    if right - left > 1.5:
        ticks = [2.0 ** (power * math.ceil((right - left) / 4)) for power in range(-20, 21)]
    axes.set_xticks(
        [math.log(tick) for tick in ticks],
        [factor(tick) if right - left > 1.5 else f"{percent(tick):+.3g}%" for tick in ticks],
    )
    axes.set_yticks(range(len(rows)), [label(row["title"]) for row in rows])
    axes.set(xlim=(left, right), ylim=(len(rows) - 0.5, -0.5))
    axes.set_xlabel(f"against {label(rows[0]['baseline'])}; right is faster")
    canvas.add_legend(figure, [*verdict_keys(rows), Patch(color=BAND, label="margin")])
    return figure


def clients(rows: list[Row]) -> Figure:
    counts = sorted({row["clients"] for row in rows})

    def draw(axes: Axes, own: list[Row], style: Row) -> None:
        own = sorted(own, key=lambda row: row["clients"])
        nudge = 1.04 ** canvas.COLOURS.index(style["color"])
        means = [statistics.geometric_mean(row["tps"]) for row in own]
        axes.plot([row["clients"] * nudge for row in own], means, **{**style, "marker": ""})
        dots = [(row["clients"] * nudge, tps) for row in own for tps in row["tps"]]
        axes.plot(*zip(*dots, strict=True), **{**style, "linestyle": ""}, markersize=3, alpha=0.6)
        axes.set_xscale("log")
        axes.set_xticks(canvas.spread(counts, 7), map(str, canvas.spread(counts, 7)))
        axes.minorticks_off()

    title = "Throughput; each round is a dot"
    if any(row["is_sliced"] for row in rows):
        title += "; use the tps to compare, not to size a server"
    return canvas.by_variant(rows, title, ("clients", "tps"), draw)


def weight(rows: list[Row]) -> float:
    """How far a cell moved; steps and verdicts come before what may be noise."""
    steps = sum(abs(math.log(row["step"])) for row in rows if row["step"])
    proven = [abs(math.log(row["ratio"])) for row in rows if row["verdict"] in ("slower", "faster")]
    return steps + max(proven, default=0.0)


def mark_steps(axes: Axes, steps: list[tuple[int, float]], places: int) -> None:
    """Each is given by the place after it. Of labels that would overlap, the larger step's stays."""
    labelled: list[int] = []
    for place, ratio in sorted(steps, key=lambda step: -abs(math.log(step[1]))):
        axes.axvline(place - 0.5, color=STEP, linestyle="--")
        if all(abs(place - other) > places / 9 for other in labelled):
            labelled.append(place)
            axes.annotate(
                f"{percent(ratio):+.0f}%" if 0.5 < ratio < 2 else factor(ratio),
                (place - 0.5, 1.02),
                xycoords=("data", "axes fraction"),
                ha="center",
                fontsize=8,
            )


def relative(rows: list[Row]) -> Figure:
    panels = canvas.grouped(rows, "panel")
    ranked = sorted(panels, key=lambda panel: -weight(panels[panel]))[:MOST_CELLS]
    shown = [panel for panel in panels if panel in ranked]
    remark = f"the {len(shown)} of {len(panels)} cells that moved most"
    remarks = [remark] if len(shown) < len(panels) else []
    figure = canvas.new_figure("Percent of the baseline; 100 is no cost", 1, remarks)
    variants = list(canvas.grouped(rows, "variant"))
    for axes, panel in zip(canvas.grid(figure, len(shown), 2), shown, strict=True):
        axes.axhline(100, color="black", linewidth=0.6)
        for row in panels[panel]:
            place = variants.index(row["variant"])
            colour, marker = canvas.VERDICTS.get(row["verdict"], ("black", "*"))
            axes.plot(place, 100 * row["ratio"], color=colour, marker=marker, markersize=5)
            if row["low"] and row["high"]:
                axes.plot([place] * 2, [100 * row["low"], 100 * row["high"]], color=colour)
        steps = [
            (variants.index(row["variant"]), row["step"]) for row in panels[panel] if row["step"]
        ]
        mark_steps(axes, steps, len(variants))
        named = canvas.spread(list(range(len(variants))), 32)
        axes.set_xticks(named, [label(variants[place], 20) for place in named])
        if sum(len(variant) + 2 for variant in variants) > 50:
            axes.tick_params(axis="x", labelrotation=90, labelsize=7)
        axes.set_title(label(panel), pad=15)
        axes.set_xlim(-0.7, len(variants) - 0.3)
    keys = [Line2D([], [], color="black", marker="*", linestyle="", label="baseline")]
    if any(row["step"] for row in rows):
        keys.append(Line2D([], [], color=STEP, linestyle="--", label="step"))
    canvas.add_legend(figure, keys + verdict_keys(rows))
    return figure


def memory(rows: list[Row]) -> Figure:
    def draw(axes: Axes, own: list[Row], style: Row) -> None:
        for row in own:
            megabytes = [size / 2**20 for size in row["bytes"]]
            axes.plot(row["positions"], megabytes, **style, markevery=0.1, markersize=4)

    units = {"seconds" if row["by_clock"] else "iterations" for row in rows}
    return canvas.by_variant(rows, "A backend's memory", (" or ".join(sorted(units)), "MB"), draw)


def latency_key(row: Row) -> str:
    mean, share = float(f"{row['mean_ms']:.3g}"), 100 * row["left_out"]
    untimed = "under 0.1" if 0 < share < 0.1 else f"{round(share, 1):g}"
    return f"mean {mean:g} ms; {untimed}% not timed"


def latency(rows: list[Row]) -> Figure:
    """Transactions that spanned a pause are mostly the slow ones, so they count as slower than all
    that were timed. The true curve then lies on or above the one that is drawn."""

    def draw(axes: Axes, own: list[Row], style: Row) -> None:
        row = own[0]
        if row["left_out"] <= MOST_LEFT_OUT:
            timed = 100 * (1 - row["left_out"]) / sum(row["counts"])
            shares = [timed * done for done in itertools.accumulate(row["counts"])]
            milliseconds = [max(us, 1) / 1e3 for us in row["us"]]
            axes.plot(milliseconds, shares, **style, markevery=0.15, markersize=4)
        if row["mean_ms"]:
            upright = {**style, "linewidth": 0.7, "markevery": [1], "markersize": 4}
            axes.plot([row["mean_ms"]] * 2, [0, 100], **upright, label=latency_key(row))
            axes.legend(loc="best", fontsize=7, frameon=True, edgecolor="none")
        axes.set_xscale("log")
        least, most = axes.dataLim.intervalx
        axes.set_xlim(least / 1.6, most * 1.6)
        steps = (1, 2, 5) if most < 30 * least else (1,)
        axes.xaxis.set_major_locator(LogLocator(subs=steps, numticks=8))
        axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.xaxis.set_minor_formatter(NullFormatter())

    title, shares = "Latency", "% that were faster"
    if any(row["mean_ms"] for row in rows):
        title += "; upright lines are means, and what spanned a pause was not timed"
        shares = "% known to be faster"
    if any(row["left_out"] > MOST_LEFT_OUT for row in rows):
        title += f"\nA curve that would lack over {MOST_LEFT_OUT:.0%} is not drawn;"
        title += " use --schedule blocks"
    return canvas.by_variant(rows, title, ("ms", shares), draw)


def timeline(rows: list[Row]) -> Figure:
    def draw(axes: Axes, own: list[Row], style: Row) -> None:
        start = 0.0
        for row in own:
            times = [start + row["interval"] * (n + 0.5) for n in range(len(row["tps"]))]
            axes.plot(times, row["tps"], **style, markersize=3, markevery=len(times) // 12 + 1)
            start += row["interval"] * len(times)

    return canvas.by_variant(rows, "Throughput over time", ("measured seconds", "tps"), draw)


def causes(rows: list[Row]) -> Figure:
    panels = canvas.grouped(rows, "panel")
    shown = canvas.spread(list(panels), 6)
    remarks = [f"{len(shown)} of {len(panels)} changes"] if len(shown) < len(panels) else []
    figure = canvas.new_figure("Where the time went", 1, remarks)
    for axes, panel in zip(canvas.grid(figure, len(shown), 2), shown, strict=True):
        parts = panels[panel]
        colours = [canvas.VERDICTS["slower" if p["us"] > 0 else "faster"][0] for p in parts]
        axes.barh(range(len(parts)), [part["us"] for part in parts], 0.6, color=colours)
        axes.set_yticks(range(len(parts)), [label(p["cause"].replace("_", " ")) for p in parts])
        axes.axvline(0, color="black", linewidth=0.6)
        axes.invert_yaxis()
        axes.set(title=label(panel), xlabel="change in \u00b5s a transaction")
    return figure


KINDS = {
    chart.__name__: chart
    for chart in (forest, clients, relative, memory, latency, timeline, causes)
}


def draw(kind: str, rows: list[Row]) -> str:
    return canvas.as_svg(lambda: KINDS[kind](rows))
