"""How a kernel runs on the CPU, apart from what it computes."""

import dataclasses
import operator
from typing import Any, Literal

import torch

from vicinal import _core
from vicinal._formats import check_format

_PICKLE_FORMAT = 1
_MOST = {"feature_tile": 1024, "source_partitions": 256}
_NAMES = {"layout": ("aos", "soa"), "order": tuple(_core.Order.__members__)}


@dataclasses.dataclass(frozen=True, kw_only=True, repr=False)
class Schedule:
    """For `kernel.with_schedule`. The cost model makes each choice that is left as `None`."""

    #: The columns that a reduction takes in one pass over a vertex's edges.
    feature_tile: int | None = None
    #: Whether each such tile is a traversal of its own, over rows that are first packed to its width.
    pack_tiles: bool | None = None
    #: How many passes a traversal makes, each over the edges from one range of neighbours.
    source_partitions: int | None = None
    #: Whether narrow rows read at a neighbour are packed into one record ("aos") or left apart ("soa").
    layout: Literal["aos", "soa"] | None = None
    #: The order of visits. "adaptive" turns from ids to another once a graph is used enough to repay it.
    order: Literal["ids", "degrees", "communities", "adaptive"] | None = None
    #: Whether neighbours' rows are asked for some edges ahead.
    prefetch: bool | None = None
    #: Whether results are written past the cache.
    streaming_stores: bool | None = None
    #: Whether a maximum's gradient is sent to the winners, instead of asked for by every edge.
    scatter_to_winners: bool | None = None
    #: Whether all threads share a vertex with very many edges.
    split_hubs: bool | None = None

    def __post_init__(self) -> None:
        for name, value in self._choices().items():
            if name in _MOST:
                if isinstance(value, bool) or not hasattr(value, "__index__"):
                    raise TypeError(f"{name} must be an int, not {value!r}")
                if not 1 <= value <= _MOST[name]:
                    raise ValueError(f"{name} must be between 1 and {_MOST[name]}, not {value}")
                object.__setattr__(self, name, operator.index(value))
            elif name in _NAMES:
                if value not in _NAMES[name]:
                    raise ValueError(f"{name} must be one of {_NAMES[name]}, not {value!r}")
            elif not isinstance(value, bool):
                raise TypeError(f"{name} must be True or False, not {value!r}")

    def __repr__(self) -> str:
        return f"Schedule({', '.join(f'{name}={value!r}' for name, value in self._choices().items())})"

    def __getstate__(self) -> dict[str, Any]:
        return {"format": _PICKLE_FORMAT, "choices": self._choices()}

    def __setstate__(self, state: dict[str, Any]) -> None:
        check_format("schedule", state["format"], _PICKLE_FORMAT)
        Schedule.__init__(self, **state["choices"])

    def _choices(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def _for_core(self, regime: int) -> _core.Schedule:
        """With the other choices as the cost model makes them for such a call."""
        made = _core.Schedule(regime)
        for name, value in self._choices().items():
            if name == "layout":
                made.packs_fields = value == "aos"
            else:
                setattr(made, name, _core.Order[value] if name == "order" else value)
        return made

    @classmethod
    def _from_core(cls, made: _core.Schedule) -> "Schedule":
        choices = {field.name: getattr(made, field.name, None) for field in dataclasses.fields(cls)}
        choices.update(
            feature_tile=made.feature_tile or None,
            layout="aos" if made.packs_fields else "soa",
            order=made.order.name,
        )
        return cls(**choices)


torch.serialization.add_safe_globals([Schedule])
