"""What a report shows, apart from how."""

from collections import defaultdict
from typing import NamedTuple

from vicinal._display.loops import Line
from vicinal._display.records import Span
from vicinal._display.sources import Function
from vicinal.schedule import Schedule


class Memory(NamedTuple):
    name: str
    type: str
    bytes: int


class Loops(NamedTuple):
    name: str
    heading: str
    lines: list[Line]


class Listing(NamedTuple):
    title: str
    schedule: Schedule | None
    #: The kernel first, then the functions inlined in it.
    functions: list[Function]
    stages: list[Loops]
    kept: list[Memory]
    temporaries: list[Memory]

    def facts(self) -> dict[str, str]:
        return {
            **({"schedule": repr(self.schedule)} if self.schedule else {}),
            "kept only for backward": _describe(self.kept),
            "passed between stages": _describe(self.temporaries),
        }

    def place_of(self, span: Span) -> str:
        """A line's number, after its function's name unless that is the kernel."""
        return f"{self.functions[span.source].name}:{span.line}" if span.source else str(span.line)


def _describe(buffers: list[Memory]) -> str:
    alike = defaultdict(list)
    for name, kind, size in buffers:
        alike[kind, size].append(name)
    groups = (
        f"{', '.join(names)}: {kind} ({size:,} bytes{' each' if len(names) > 1 else ''})"
        for (kind, size), names in alike.items()
    )
    return "; ".join(groups) or "nothing"
