"""Drawing a chart as a PNG file in the cache folder."""

from __future__ import annotations

import datetime
import math
import re
import tempfile
import textwrap
import threading
import warnings
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from treadle import Retry
from treadle.folders import cache_folder

MAX_BARS = 60
MAX_SERIES = 10  # After that, the colours repeat.
_LABELS = 12  # along the bottom
_one_at_a_time = threading.Lock()  # matplotlib is not thread-safe.


class Chart(NamedTuple):
    x_name: str
    y_name: str
    series: dict[str, list[tuple[Any, float]]]
    notes: list[str]

    @classmethod
    def of(cls, names: Sequence[str], numeric: Sequence[bool], rows: Sequence[Sequence[Any]]) -> Chart:
        """The first column is x. Each other column of numbers is a series, which any of text splits."""
        measures = [at for at in range(1, len(names)) if numeric[at]]
        groups = [at for at in range(1, len(names)) if not numeric[at]]
        series: dict[str, list[tuple[Any, float]]] = {}
        missing = 0
        for row in rows:
            x = float(row[0]) if isinstance(row[0], Decimal) else row[0]
            for at in measures:
                parts = [str(row[group]) for group in groups] + [names[at]] * (
                    len(measures) > 1 or not groups
                )
                if x is None or row[at] is None or not math.isfinite(row[at]):
                    missing += 1
                else:
                    series.setdefault(", ".join(parts), []).append((x, float(row[at])))
        if not 0 < len(series) <= MAX_SERIES:
            raise Retry(
                f"That is {len(series)} series, and a chart takes 1 to {MAX_SERIES}. Select x, then y."
            )
        notes = [f"{missing:,} point(s) with a NULL are not drawn."] if missing else []
        return cls(names[0], "" if measures[1:] else names[measures[0]], series, notes)

    @property
    def xs(self) -> list[Any]:
        return list(dict.fromkeys(x for points in self.series.values() for x, _ in points))


def draw(chart: Chart, kind: str, title: str) -> str:
    import matplotlib
    from matplotlib.figure import Figure  # Unlike pyplot, this needs no display and keeps no state.

    if kind != "scatter" and any(len(dict(points)) < len(points) for points in chart.series.values()):
        raise Retry(f"Some values of {chart.x_name} have several rows. Use GROUP BY, with SUM or AVG.")
    title = title or f"{chart.y_name or ', '.join(chart.series)} by {chart.x_name}"
    style: Any = {"text.parse_math": False, "font.family": _fonts(), "date.converter": "concise"}
    with _one_at_a_time, matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        figure = Figure(figsize=(8, 4.5), dpi=120, layout="constrained")
        axes = figure.subplots()
        drawn = _bars(axes, chart) if kind == "bar" else _points(axes, chart, joined=kind == "line")
        axes.set_title(textwrap.fill(_short(title, 160), 70))
        axes.set_axisbelow(True)
        axes.spines[["top", "right"]].set_visible(False)
        if len(drawn) > 1:
            figure.legend(drawn, map(_short, chart.series), loc="outside right upper", frameon=False)
        prefix = re.sub(r"\W+", "-", title).strip("-")[:40] + "-"
        with tempfile.NamedTemporaryFile(
            dir=cache_folder("charts"), prefix=prefix, suffix=".png", delete=False
        ) as file:
            figure.savefig(file, format="png")
    return file.name


def _bars(axes: Any, chart: Chart) -> list[Any]:
    xs = chart.xs
    if len(xs) > MAX_BARS:
        raise Retry(f"That is {len(xs):,} bars, and {MAX_BARS} can be read. Use LIMIT, GROUP BY or a line.")
    xs = xs if isinstance(xs[0], str) else sorted(xs)
    labels = _labels(xs)
    characters = len(labels) * (max(map(len, labels)) + 1)
    lying = characters > 120  # so that every label can be read
    width, drawn = 0.8 / len(chart.series), []
    for number, points in enumerate(chart.series.values()):
        places = [xs.index(x) - 0.4 + width * (number + 0.5) for x, _ in points]
        drawn.append((axes.barh if lying else axes.bar)(places, [y for _, y in points], width))
        if len(xs) * len(chart.series) <= (MAX_BARS if lying else 10):
            axes.bar_label(
                drawn[-1], fmt=lambda y: _figure(round(y, 2) if abs(y) >= 1 else y), padding=2, size=8
            )
    across, along = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    tilt = {"rotation": 30, "ha": "right"} if characters > 60 and not lying else {}
    across.set_ticks(range(len(xs)), labels, size=9, **tilt)
    across.set_label_text(_short(chart.x_name))
    _measure(along, chart.y_name)
    if lying:
        axes.figure.set_figheight(max(4.5, 1 + 0.22 * len(xs)))
        axes.set_ylim(len(xs) - 0.4, -0.6)
        axes.margins(x=0.15)
        axes.locator_params(axis="x", nbins=5)
    return drawn


def _points(axes: Any, chart: Chart, joined: bool) -> list[Any]:
    xs = chart.xs
    are_names = isinstance(xs[0], str)
    if are_names and all(re.fullmatch(r"\d{4}-\d\d(-\d\d)?", x) for x in xs):
        xs.sort()
    places = {x: place if are_names else x for place, x in enumerate(xs)}
    drawn = []
    for points in chart.series.values():
        x, y = zip(*sorted((places[x], y) for x, y in points), strict=True)
        marker = "o" if len(x) <= 40 or not joined else ""
        size, alpha = (5, 1.0) if joined or len(x) < 500 else (2, 0.4)
        drawn += axes.plot(x, y, linestyle="-" if joined else "", marker=marker, markersize=size, alpha=alpha)
    if are_names:
        step = math.ceil(len(xs) / _LABELS)
        axes.set_xticks(range(0, len(xs), step), _labels(xs)[::step], rotation=30, ha="right")
    elif isinstance(xs[0], int | float):
        axes.locator_params(axis="x", integer=all(x % 1 == 0 for x in xs), nbins=7)
        axes.xaxis.set_major_formatter(lambda x, _: _figure(x) if max(xs) > 9999 else f"{x:.10g}")
    axes.set_xlabel(_short(chart.x_name))
    _measure(axes.yaxis, chart.y_name)
    return drawn


def _measure(axis: Any, name: str) -> None:
    axis.set_label_text(_short(name))
    axis.set_major_formatter(lambda y, _: _figure(y))
    axis.grid(alpha=0.3)


def _figure(value: float) -> str:
    return f"{value + 0:,.13g}"


def _labels(xs: list[Any]) -> list[str]:
    labels = [f"{x:.10g}" if isinstance(x, float) else str(x) for x in xs]
    if isinstance(xs[0], datetime.date):
        for ending in (" 00:00:00", "-01"):  # Days, or months.
            if all(label.endswith(ending) for label in labels):
                labels = [label.removesuffix(ending) for label in labels]
    return [_short(label) for label in labels]


def _short(label: str, length: int = 40) -> str:
    label = " ".join(label.split())
    return label if len(label) <= length else label[: length - 1] + "…"


def _fonts() -> list[str]:
    """The usual font, and then any that this machine has for the scripts which that lacks."""
    from matplotlib.font_manager import get_font_names

    wide = r"Noto Sans (CJK|Devanagari$|Thai$)|Arial Unicode|Hiragino Sans|YaHei|Malgun|WenQuanYi|Nirmala"
    return ["DejaVu Sans", *sorted(name for name in get_font_names() if re.search(wide, name))]
