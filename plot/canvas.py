"""What all charts share: panels, colours that the colour-blind can tell apart, and SVG."""

import io
import re
from collections.abc import Callable, Iterable
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

Row = dict[str, Any]

WIDTH = 9.0
MOST_PANELS = 9
# Okabe and Ito's palette. Markers and dashes say the same again, for print.
COLOURS = ["#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00"]
MARKERS = "os^Dv<"
DASHES = ["-", "--", "-.", ":", "-", "--"]
VERDICTS = {
    "slower": ("#D55E00", "v"),
    "faster": ("#0072B2", "^"),
    "equivalent": ("#000000", "o"),
    "cleared": ("#000000", "D"),
    "inconclusive": ("#767676", "x"),
}
SETTINGS = {
    "svg.fonttype": "none",
    "svg.hashsalt": "benchprobe",
    "text.parse_math": False,
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-9, 12),
    "legend.frameon": False,
}


def label(name: str, most: int = 44) -> str:
    """Users' text on one line. A legend would drop a name that starts with an underscore."""
    text = "".join(c if c.isprintable() else " " for c in name)
    text = text if len(text) <= most else text[: most - 1] + "\u2026"
    return " " + text if text.startswith("_") else text


def grouped(rows: Iterable[Row], key: str) -> dict[Any, list[Row]]:
    groups: dict[Any, list[Row]] = {}
    for row in rows:
        groups.setdefault(row[key], []).append(row)
    return groups


def spread(items: list[Any], most: int) -> list[Any]:
    """At most so many, evenly taken, with the first and the last."""
    if len(items) <= most:
        return items
    return [items[round(n * (len(items) - 1) / (most - 1))] for n in range(most)]


def new_figure(title: str, height: float, remarks: list[str]) -> Figure:
    figure = Figure(figsize=(WIDTH, height), layout="constrained")
    remark = f" ({'; '.join(remarks)})" if remarks else ""
    figure.suptitle(title + remark, x=0.01, ha="left", fontweight="bold")
    return figure


def add_legend(figure: Figure, handles: list[Any]) -> None:
    """Below the panels, in room of its own."""
    longest = max(len(handle.get_label()) for handle in handles)
    columns = max(1, min(len(handles), 120 // (longest + 8)))
    room = 0.22 * -(-len(handles) // columns) + 0.1
    height = figure.get_figheight() + room
    figure.set_figheight(height)
    figure.set_layout_engine("constrained", rect=(0, room / height, 1, 1 - room / height))
    figure.legend(handles=handles, loc="lower center", ncol=columns)


def grid(figure: Figure, count: int, across: int) -> list[Axes]:
    across = min(across, count)
    down = -(-count // across)
    figure.set_figheight(0.5 + down * (3.0 if count == 1 else 2.3))
    return [figure.add_subplot(down, across, place + 1) for place in range(count)]


def by_variant(
    rows: list[Row],
    title: str,
    names: tuple[str, str],
    draw: Callable[[Axes, list[Row], Row], None],
) -> Figure:
    """A panel for each `panel`, in which `draw` is given each variant's rows and style."""
    panels, variants = grouped(rows, "panel"), list(grouped(rows, "variant"))
    shown, chosen = spread(list(panels), MOST_PANELS), spread(variants, len(COLOURS))
    remarks = [
        f"{len(some)} of {len(whole)} {noun}"
        for some, whole, noun in [(shown, panels, "panels"), (chosen, variants, "variants")]
        if len(some) < len(whole)
    ]
    figure = new_figure(title, 1, remarks)
    styles: dict[str, Row] = {
        variant: {"color": colour, "marker": marker, "linestyle": dash}
        for variant, colour, marker, dash in zip(chosen, COLOURS, MARKERS, DASHES, strict=False)
    }
    for axes, panel in zip(grid(figure, len(shown), 3), shown, strict=True):
        for variant, own in grouped(panels[panel], "variant").items():
            if variant in styles:
                draw(axes, own, styles[variant])
        axes.set(title=label(panel), xlabel=names[0], ylabel=names[1])
        axes.set_ylim(0, 1.06 * max(axes.dataLim.ymax, 0) or 1)
    add_legend(figure, [Line2D([], [], label=label(v), **style) for v, style in styles.items()])
    return figure


def as_svg(make: Callable[[], Figure]) -> str:
    """An svg element that can stand in an HTML page or in a file of its own."""
    known: Any = {name: value for name, value in SETTINGS.items() if name in matplotlib.rcParams}
    out = io.StringIO()
    with matplotlib.rc_context(known):
        metadata = dict.fromkeys(["Creator", "Date", "Format", "Type"])
        make().savefig(out, format="svg", facecolor="white", metadata=metadata)
    svg = out.getvalue()
    # The ids of groups would repeat in a page, and nothing refers to them.
    return re.sub(r'<g id="\w+"', "<g", re.sub(r"\n +<", "\n<", svg[svg.index("<svg") :]))
