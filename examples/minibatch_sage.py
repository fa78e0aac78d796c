"""Trains GraphSAGE on sampled neighbourhoods, batch by batch, and tests it on the whole graph."""

import argparse
import time
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc
from vicinal.demo import communities
from vicinal.demo.npz import read_arrays


class GraphSAGE(nn.Module):
    def __init__(self, features: int, width: int, classes: int, depth: int) -> None:
        super().__init__()
        widths = [features, *[width] * (depth - 1)]
        hidden = [vc.nn.SAGEConv(each, width, activation=F.relu) for each in widths[:-1]]
        self.layers = nn.ModuleList([*hidden, vc.nn.SAGEConv(widths[-1], classes)])

    def forward(self, x: Tensor, graphs: Sequence[vc.Graph]) -> Tensor:
        """A block turns its sources' rows into its destinations', which are the next block's sources."""
        for layer, graph in zip(self.layers, graphs, strict=True):
            x = layer(x, graph)
        return x


def load(path: Path | None, vertices: int) -> list[Tensor]:
    """Edges, features and labels. Generated features are too noisy to tell a label without neighbours."""
    if path:
        arrays = read_arrays(path, required=["edge_index", "x", "y"])
        return [torch.from_numpy(arrays[name]) for name in ("edge_index", "x", "y")]
    edge_index, y = map(torch.from_numpy, communities.generate(vertices, 14 * vertices, 16))
    return [edge_index, 0.1 * torch.randn(16, 128)[y] + torch.randn(vertices, 128), y]


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--data", type=Path, help="an .npz file with edge_index, x and y")
    source.add_argument("--vertices", type=int, default=100_000, help="of the graph generated otherwise")
    parser.add_argument("--fanouts", type=int, nargs="+", default=[10, 25], help="one for each layer")
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    torch.manual_seed(0)

    edge_index, x, y = (each.to(options.device) for each in load(options.data, options.vertices))
    graph, x, y = vc.Graph(edge_index, len(x)), x.float(), y.long()
    train, test = torch.randperm(len(x), device=options.device).chunk(2)
    loader = vc.sampling.NeighborLoader(graph, train, options.fanouts, options.batch_size, shuffle=True)
    model = GraphSAGE(x.shape[1], 128, int(y.max()) + 1, depth=len(options.fanouts)).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005, fused=True)
    for epoch in range(1, options.epochs + 1):
        start = time.perf_counter()
        for blocks in loader:
            # This gathers rows several times as fast as `x[ids]` does.
            inputs = x.index_select(0, blocks[0].src_ids)
            loss = F.cross_entropy(model(inputs, blocks), y[blocks[-1].dst_ids])
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        print(f"Epoch {epoch}: loss {loss.item():.3f}, {time.perf_counter() - start:.2f} s")

    with torch.no_grad():
        predictions = model(x, [graph] * len(options.fanouts)).argmax(-1)
    accuracy = (predictions == y)[test].float().mean().item()
    print(f"Test accuracy: {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
