"""A graph's summary for a notebook: its sizes, and a histogram of each kind of degree."""

import math

import numpy as np
import numpy.typing as npt

from vicinal._display.markup import Markup, card, facts, tag

type Degrees = npt.NDArray[np.int64]

_MOST_BARS = 40
_MOST_TICKS = 8
# If the tallest bar is this many times the shortest, heights are logarithms.
_WIDEST_LINEAR_RATIO = 100
_WIDTH, _HEIGHT, _LEFT, _TOP, _BOTTOM = 340, 140, 42, 8, 120


def render(title: str, in_degree: Degrees, out_degree: Degrees, is_bipartite: bool) -> str:
    sides = ("destinations", "sources") if is_bipartite else ("vertices", "vertices")
    figures = map(_figure, ("in-degree", "out-degree"), sides, (in_degree, out_degree))
    isolated = 0 if is_bipartite else np.count_nonzero((in_degree == 0) & (out_degree == 0))
    notes = [facts({"isolated vertices": f"{isolated:,}"})] if isolated else []
    return card(title, tag("div", *figures, class_="vc-figures"), *notes)


def _figure(kind: str, points: str, degrees: Degrees) -> Markup:
    if not len(degrees):
        return tag("div", tag("div", tag("b", kind), f" no {points}", class_="vc-heading"))
    counts = np.bincount(degrees)
    # The two middle degrees, which are one and the same for an odd number of vertices.
    middle = counts.cumsum().searchsorted([(len(degrees) - 1) // 2, len(degrees) // 2], side="right")
    median = f"{middle.mean():,.1f}".removesuffix(".0")
    summary = f" min {degrees.min():,}, median {median}, mean {degrees.mean():,.2f}, max {len(counts) - 1:,}"
    return tag("div", tag("div", tag("b", kind), summary, class_="vc-heading"), _chart(kind, points, counts))


def _chart(kind: str, points: str, counts: Degrees) -> Markup:
    """A bar for each degree, or if those are many, for each range from one power of two to the next."""
    most = len(counts) - 1
    starts = [*range(most + 1)] if most < _MOST_BARS else [0, *(1 << bit for bit in range(most.bit_length()))]
    totals: list[int] = np.add.reduceat(counts, starts).tolist()
    tallest = max(totals)
    is_logarithmic = tallest > _WIDEST_LINEAR_RATIO * min(filter(None, totals))

    def level(total: int) -> float:
        share = math.log(2 * total, 2 * tallest) if is_logarithmic else total / tallest
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    shapes = [tag("line", x1=_LEFT, x2=_WIDTH, y1=_BOTTOM, y2=_BOTTOM)]
    for total in _grid(tallest, is_logarithmic):
        shapes.append(tag("line", x1=_LEFT, x2=_WIDTH, y1=level(total), y2=level(total)))
        shapes.append(tag("text", _short(total), x=_LEFT - 5, y=level(total) + 3.5, text_anchor="end"))
    step = (_WIDTH - _LEFT) / max(len(starts), _MOST_TICKS)
    for index, (first, end, total) in enumerate(zip(starts, [*starts[1:], most + 1], totals)):
        x = _LEFT + index * step
        if total:
            degrees = f"{first:,}" if end == first + 1 else f"{first:,} to {end - 1:,}"
            tip = tag("title", f"{points} of {kind} {degrees}: {total:,}")
            top = level(total)
            size = {"width": f"{step - 2:.1f}", "height": f"{_BOTTOM - top:.1f}"}
            shapes.append(tag("rect", tip, x=f"{x + 1:.1f}", y=top, **size))
        if index % math.ceil(len(starts) / _MOST_TICKS) == 0:
            label = f"{first:,}" if first < 1024 else f"2{_superscript(first.bit_length() - 1)}"
            label += "+" if end > first + 1 else ""
            shapes.append(tag("text", label, x=f"{x + step / 2:.1f}", y=_HEIGHT - 6, text_anchor="middle"))
    size = {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "width": str(_WIDTH), "height": str(_HEIGHT)}
    return tag("svg", *shapes, role="img", aria_label=f"number of {points} by {kind}", **size)


def _grid(tallest: int, is_logarithmic: bool) -> list[int]:
    """A few round numbers up to `tallest`."""
    digits = len(str(tallest))
    if is_logarithmic:
        return [10**power for power in range(0, digits, math.ceil(digits / 6))]
    steps = (first * 10**power for power in range(digits) for first in (1, 2, 5))
    step = next(step for step in steps if tallest < 5 * step)
    return [*range(step, tallest + 1, step)]


def _short(number: int) -> str:
    thousands = (len(str(number)) - 1) // 3
    return f"{number / 1000**thousands:g}{['', 'k', 'M', 'G'][thousands]}"


def _superscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "⁰¹²³⁴⁵⁶⁷⁸⁹"))
