"""Turns one graph's results into Markdown tables. Every ratio is against the fastest peer for that case."""

import math
import statistics
from collections.abc import Callable, Sequence
from operator import attrgetter

from benchmarks import markdown
from benchmarks.records import Failure, Measurement
from benchmarks.runner import OURS, Contender, Result

Metric = Callable[[Measurement], float]

_TRAINING: Metric = attrgetter("training")
_FORWARD: Metric = attrgetter("forward")


def training_target(graph: str, workload: str) -> float | None:
    """How many times as fast as the fastest peer, in its default settings, training is meant to be."""
    if graph != "citation":
        return None
    return 8 if workload in ("gat", "gatv2", "transformer") else 2


class Report:
    def __init__(self, graph: str, results: Sequence[Result]) -> None:
        self._graph = graph
        self._outcomes = {(result.contender, result.workload): result.outcome for result in results}
        self._workloads = list(dict.fromkeys(result.workload for result in results))
        self._contenders = list(dict.fromkeys(result.contender for result in results))

    def __str__(self) -> str:
        times = self._times(_TRAINING)
        if targets := self._targets():
            times.append(targets)
        tables = {
            "Training, ms": times,
            "Forward, ms": self._times(_FORWARD),
            "Extra memory, MB": self._rows(lambda measured: measured.extra_bytes / 1e6),
            "Preparing the graph, ms": self._rows(lambda measured: measured.preparation * 1e3),
            "First call's extra, ms": [
                *self._rows(lambda measured: measured.compilation * 1e3),
                self._repayment(),
            ],
        }
        return "\n\n".join(self._table(title, rows) for title, rows in tables.items())

    def _table(self, title: str, rows: list[list[str]]) -> str:
        header = [title, *self._workloads, "geo. mean"][: max(map(len, rows))]
        return markdown.table(header, [row + [""] * (len(header) - len(row)) for row in rows])

    def _rows(self, metric: Metric) -> list[list[str]]:
        def cell(contender: Contender, workload: str) -> str:
            outcome = self._outcomes.get((contender, workload), Failure(reason=""))
            return outcome.reason if isinstance(outcome, Failure) else _figure(metric(outcome))

        return [
            [who.name, *(cell(who, workload) for workload in self._workloads)] for who in self._contenders
        ]

    def _times(self, metric: Metric) -> list[list[str]]:
        rows = self._rows(lambda measured: metric(measured) * 1e3)
        rows.append(["**speed-up**", *self._speed_ups(metric, huge_pages=False)])
        if any(contender.huge_pages for contender in self._contenders):
            rows.append(["**speed-up, peers with huge pages**", *self._speed_ups(metric, huge_pages=True)])
        return rows

    def _speed_ups(self, metric: Metric, huge_pages: bool) -> list[str]:
        ratios = [self._speed_up(workload, metric, huge_pages) for workload in self._workloads]
        known = [ratio for ratio in ratios if ratio is not None]
        mean = statistics.geometric_mean(known) if known else None
        return ["" if ratio is None else f"{ratio:.2f}×" for ratio in [*ratios, mean]]

    def _targets(self) -> list[str] | None:
        def cell(workload: str) -> str:
            target, ratio = training_target(self._graph, workload), self._speed_up(workload, _TRAINING)
            if target is None or ratio is None:
                return ""
            return f"{target}× {'met' if ratio >= target else 'MISSED'}"

        cells = [cell(workload) for workload in self._workloads]
        return ["target", *cells] if any(cells) else None

    def _repayment(self) -> list[str]:
        """After how many training calls Vicinal leads the fastest peer, with both sides' set-up counted."""

        def cell(workload: str) -> str:
            if not (pair := self._ours_and_fastest(workload, _TRAINING)):
                return ""
            ours, peer = pair
            if ours.training >= peer.training:
                return "never"
            debt = ours.preparation + ours.compilation - peer.preparation - peer.compilation
            return str(max(1, math.ceil(debt / (peer.training - ours.training))))

        return ["**calls that repay set-up**", *map(cell, self._workloads)]

    def _speed_up(self, workload: str, metric: Metric, huge_pages: bool = False) -> float | None:
        pair = self._ours_and_fastest(workload, metric, huge_pages)
        return metric(pair[1]) / metric(pair[0]) if pair else None

    def _ours_and_fastest(
        self, workload: str, metric: Metric, huge_pages: bool = False
    ) -> tuple[Measurement, Measurement] | None:
        """With `huge_pages`, each peer counts at the better of its two settings."""
        ours = self._outcomes[OURS, workload]
        rivals = [who for who in self._contenders if who != OURS and (huge_pages or not who.huge_pages)]
        outcomes = [self._outcomes.get((who, workload)) for who in rivals]
        measured = [outcome for outcome in outcomes if isinstance(outcome, Measurement)]
        return (ours, min(measured, key=metric)) if measured and isinstance(ours, Measurement) else None


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
