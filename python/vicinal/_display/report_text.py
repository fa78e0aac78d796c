"""A report as text: the source, then each stage's loops with the source of each line beside it."""

import textwrap

from vicinal._display.listing import Listing, Loops

_WIDEST_CODE = 72
_WIDEST_QUOTE = 44


def render(listing: Listing) -> str:
    lines = [listing.title]
    for name, fact in listing.facts().items():
        lines += textwrap.wrap(f"{name}: {fact}", _WIDEST_CODE + _WIDEST_QUOTE, subsequent_indent="    ")
    for function in listing.functions:
        lines += ["", f"{function.place}, in {function.name}"]
        lines += [
            f"{number:5}  {line[function.margin :]}".rstrip() for number, line in function.lines.items()
        ]
    for stage in listing.stages:
        lines += ["", f"{stage.name}, {stage.heading}", *_annotated(listing, stage)]
    return "\n".join(lines)


def _annotated(listing: Listing, stage: Loops) -> list[str]:
    width = min(max(len(line.code) for line in stage.lines), _WIDEST_CODE)
    lines, previous = [], None
    for code, span in stage.lines:
        comment = f"# {listing.place_of(span)}" if span.line else ""
        if span.line and span != previous:
            quote = listing.functions[span.source].quote(span)
            comment += f"  {quote if len(quote) <= _WIDEST_QUOTE else quote[: _WIDEST_QUOTE - 3] + '...'}"
        lines.append(f"  {code:{width}}  {comment}".rstrip())
        previous = span
    return lines
