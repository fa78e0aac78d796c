import signal
from collections import Counter

import pytest
import torch

import vicinal as vc
from tests.sampling.checks import assert_distributed, seeded, skewed_graph
from vicinal.sampling import random_walk

pytestmark = pytest.mark.cpu_only

EDGES = [(0, 1), (0, 2), (1, 0), (1, 2), (1, 3), (1, 3), (2, 2), (2, 1), (2, 3), (3, 0), (3, 1)]
SMALL = vc.Graph(torch.tensor(EDGES).T, 4)


def chances_of_walks(length, p, q):
    chances = {(0,): 1.0}
    for _ in range(length):
        longer = Counter()
        for walk, chance in chances.items():
            steps = [v for u, v in EDGES if u == walk[-1]]
            weights = [
                1 if len(walk) == 1 else 1 / p if v == walk[-2] else 1 if (walk[-2], v) in EDGES else 1 / q
                for v in steps
            ]
            for v, weight in zip(steps, weights):
                longer[*walk, v] += chance * weight / sum(weights)
        chances = longer
    return chances


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 1), (1, 4), (3, 0.2)])
def test_walks_are_as_likely_as_their_weights(p, q):
    walks = random_walk(SMALL, [0] * 40_000, 3, p=p, q=q, generator=seeded())
    assert_distributed(map(tuple, walks.tolist()), chances_of_walks(3, p, q))


def test_walks_follow_the_edges_that_they_name():
    graph = skewed_graph()
    walks, edges = random_walk(graph, range(299), 9, return_edge_ids=True)
    assert walks[:, 0].tolist() == list(range(299))
    assert torch.equal(graph.edge_index[:, edges], torch.stack([walks[:, :-1], walks[:, 1:]]))


@pytest.mark.parametrize("bias", [{}, {"p": 1e-30, "q": 1e30}])
def test_a_walk_ends_where_no_edge_leaves(bias):
    walks, edges = random_walk(vc.Graph([[1, 0], [2, 1]], 3), [0, 2], 3, return_edge_ids=True, **bias)
    assert walks.tolist() == [[0, 1, 2, -1], [2, -1, -1, -1]]
    assert edges.tolist() == [[1, 0, -1], [-1, -1, -1]]


def test_a_signal_stops_long_walks():
    # Every second step weighs all the hub's edges, so these walks would take many seconds.
    leaves = torch.arange(1, 200_000)
    star = vc.Graph(torch.stack([leaves, leaves * 0]), 200_000).to_undirected()
    # Signals that wait for the call's end count as one, so only a call that looks for them sees a second.
    handlers = iter([lambda *_: None, signal.default_int_handler])
    before = signal.signal(signal.SIGVTALRM, lambda *event: next(handlers, lambda *_: None)(*event))
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1, 0.1)
            random_walk(star, [1] * 20, 2000, p=1e-9)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    assert random_walk(star, [1], 2, p=1e-30).tolist() == [[1, 0, 1]]


def test_no_steps_and_no_starts():
    assert random_walk(SMALL, [2, 1], 0).tolist() == [[2], [1]]
    assert random_walk(SMALL, [], 5).shape == (0, 6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"starts": [4]}, r"starts\[0\] is 4"),
        ({"length": -1}, "length"),
        ({"p": 0}, "p must be positive"),
        ({"q": float("nan")}, "q must be positive"),
    ],
)
def test_a_bad_argument_is_named(options, message):
    with pytest.raises(ValueError, match=message):
        random_walk(SMALL, **{"starts": [0], "length": 2} | options)
