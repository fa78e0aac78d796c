"""Turns results into Markdown tables. Every ratio is against the fastest peer for that case."""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter

from benchmarks import markdown
from benchmarks.records import Failure, Measurement
from benchmarks.runner import OURS, Contender, Result
from benchmarks.suites import MEAN, Target
from benchmarks.workloads import BY_HAND

Metric = Callable[[Measurement], float]

_TRAINING: Metric = attrgetter("training")
_FORWARD: Metric = attrgetter("forward")

# How many times as long as its version by hand a workload may take to train.
_NAIVE_LIMIT = 1.15


class Report:
    def __init__(self, results: Sequence[Result], targets: Mapping[str, Target]) -> None:
        self._targets = targets
        self._outcomes = {(result.contender, result.workload): result.outcome for result in results}
        self._workloads = list(dict.fromkeys(result.workload for result in results))
        self._contenders = list(dict.fromkeys(result.contender for result in results))

    def __str__(self) -> str:
        training = [*self._times(_TRAINING), *self._verdicts(attrgetter("speed"), self._training_speed_up)]
        tables = {"Training, ms": [*training, *self._against_by_hand()]}
        if any(isinstance(each, Measurement) and each.forward for each in self._outcomes.values()):
            tables["Forward, ms"] = self._times(_FORWARD)
        tables |= {
            "Peak memory, MB": [
                *self._rows(lambda measured: measured.peak_bytes / 1e6),
                ["**times lower**", *(_ratio(self._memory_saving(name)) for name in self._workloads)],
                *self._verdicts(attrgetter("memory"), self._memory_saving),
            ],
            "Extra memory, MB": self._rows(lambda measured: measured.extra_bytes / 1e6),
            "Preparing the graph, ms": self._rows(lambda measured: measured.preparation * 1e3),
            "First call's extra, ms": [
                *self._rows(lambda measured: measured.compilation * 1e3),
                self._repayment(),
            ],
        }
        return "\n\n".join(self._table(title, rows) for title, rows in tables.items())

    def _table(self, title: str, rows: list[list[str]]) -> str:
        header = [title, *self._workloads, MEAN][: max(map(len, rows))]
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
        return [_ratio(self._speed_up(workload, metric, huge_pages)) for workload in [*self._workloads, MEAN]]

    def _verdicts(
        self, goal: Callable[[Target], float | None], reached: Callable[[str], float | None]
    ) -> list[list[str]]:
        def cell(workload: str) -> str:
            target = goal(self._targets.get(workload, Target()))
            ratio = reached(workload) if target else None
            return "" if target is None or ratio is None else f"{target}× {_verdict(ratio >= target)}"

        return self._row_if_any("target", cell, *([MEAN] if cell(MEAN) else []))

    def _against_by_hand(self) -> list[list[str]]:
        def cell(workload: str) -> str:
            if workload not in BY_HAND:
                return ""
            naive, split = (self._outcomes.get((OURS, name)) for name in (workload, BY_HAND[workload].name))
            if not (isinstance(naive, Measurement) and isinstance(split, Measurement)):
                return ""
            ratio = naive.training / split.training
            return f"{_ratio(ratio)} {_verdict(ratio <= _NAIVE_LIMIT)}"

        return self._row_if_any(f"**naive / split**, at most {_NAIVE_LIMIT}×", cell)

    def _row_if_any(self, label: str, cell: Callable[[str], str], *more: str) -> list[list[str]]:
        cells = [cell(workload) for workload in [*self._workloads, *more]]
        return [[label, *cells]] if any(cells) else []

    def _training_speed_up(self, workload: str) -> float | None:
        return self._speed_up(workload, _TRAINING)

    def _memory_saving(self, workload: str) -> float | None:
        pair = self._ours_and_fastest(workload, _TRAINING)
        return pair[1].peak_bytes / pair[0].peak_bytes if pair else None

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
        if workload == MEAN:
            known = list(filter(None, (self._speed_up(each, metric, huge_pages) for each in self._workloads)))
            return statistics.geometric_mean(known) if known else None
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


def _ratio(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}×"


def _verdict(met: bool) -> str:
    return "met" if met else "MISSED"


def _figure(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.1f}" if value >= 10 else f"{value:.2f}"
