"""A report as HTML. A line of source has the colour of the code made from it, and both light up on hover."""

import itertools
import keyword
import re

from vicinal._display.listing import Listing, Loops
from vicinal._display.markup import Markup, card, facts, tag
from vicinal._display.records import Span

_TOKENS = re.compile(
    rf"""(?P<comment>\#.*)
       | (?P<string>"[^"]*"|'[^']*')
       | (?P<type>\b(?:b?f16|[fi](?:32|64)|bool)\b(?:\[[\d, ]*\])?)
       | (?P<keyword>\b(?:{"|".join(keyword.kwlist)})\b)
       | (?P<number>\b(?:\d[\d_.]*(?:e[-+]?\d+)?|inf\b|nan\b))
       | (?P<call>\b\w+(?=\())""",
    re.VERBOSE,
)
# Steps of the golden angle keep any few hues far apart.
_FIRST_HUE, _HUE_STEP = 210, -137.5
_MARKED = "background:var(--paper);box-shadow:0 2px 0 var(--ink)"


def render(listing: Listing) -> str:
    page = _Page(listing)
    source = tag("div", *map(page.function, range(len(listing.functions))), class_="vc-source")
    loops = tag("div", *map(page.stage, listing.stages), class_="vc-loops")
    panes = tag("div", source, loops, class_="vc-panes")
    return card(listing.title, panes, facts(listing.facts()), style=page.hover_rules())


class _Page:
    """Classes do the linking: `vc-l3` is a line of source and its code, and `vc-of5` is made from `vc-s5`."""

    def __init__(self, listing: Listing) -> None:
        self._listing = listing
        spans = sorted({line.span for stage in listing.stages for line in stage.lines if line.span.line})
        self._spans = {span: index for index, span in enumerate(spans)}
        self._lines = {place: index for index, place in enumerate(dict.fromkeys(span[:2] for span in spans))}

    def function(self, source: int) -> Markup:
        function = self._listing.functions[source]
        rows = []
        for number, line in function.lines.items():
            marks = [""] * len(line)
            for span, index in self._spans.items():
                for column in function.columns(span, number) if span.source == source else ():
                    marks[column] += f" vc-s{index}"
            code = _highlighted(line[function.margin :], marks[function.margin :])
            rows.append(self._row((source, number), str(number), code))
        heading = tag("div", tag("b", function.name), " ", function.place, class_="vc-heading")
        return tag("div", heading, tag("pre", *rows))

    def stage(self, stage: Loops) -> Markup:
        rows = [self._made_from(span, _highlighted(code, [""] * len(code))) for code, span in stage.lines]
        heading = tag("summary", tag("b", stage.name), " ", stage.heading, class_="vc-heading")
        return tag("details", heading, tag("pre", *rows), open="open")

    def hover_rules(self) -> str:
        lines = (f".vicinal:has(.vc-l{index}:hover) .vc-l{index}" for index in self._lines.values())
        spans = (f".vicinal:has(.vc-of{index}:hover) .vc-s{index}" for index in self._spans.values())
        return f"{','.join(lines)}{{--tint:0.3}}{','.join(spans)}{{{_MARKED}}}" if self._spans else ""

    def _made_from(self, span: Span, code: Markup) -> Markup:
        if not span.line:
            return self._row(span[:2], "", code)
        title = f"{self._listing.place_of(span)}: {self._listing.functions[span.source].quote(span)}"
        return self._row(span[:2], str(span.line), code, f" vc-of{self._spans[span]}", title)

    def _row(
        self, place: tuple[int, int], label: str, code: Markup, mark: str = "", title: str = ""
    ) -> Markup:
        style = ""
        if (index := self._lines.get(place)) is not None:
            mark += f" vc-linked vc-l{index}"
            style = f"--hue:{(_FIRST_HUE + index * _HUE_STEP) % 360:.0f}"
        number = tag("span", f"{label:>4} ", class_="vc-number")
        return tag("span", number, code, "\n", class_="vc-row" + mark, style=style, title=title)


def _highlighted(code: str, marks: list[str]) -> Markup:
    """`marks` has the classes that each character needs beside those of its syntax."""
    for token in _TOKENS.finditer(code):
        for column in range(*token.span()):
            marks[column] += f" vc-{token.lastgroup}-token"
    runs = itertools.groupby(zip(marks, code), key=lambda pair: pair[0].strip())
    texts = ((mark, "".join(character for _, character in run)) for mark, run in runs)
    parts = (tag("span", text, class_=mark) if mark else text for mark, text in texts)
    return tag("span", *parts, class_="vc-code", style=f"--indent:{len(code) - len(code.lstrip()) + 2}ch")
