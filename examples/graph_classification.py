"""Trains a GIN to tell which molecules are active against a cancer cell line, 128 molecules to a step."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.data import DataLoader, random_split

import vicinal as vc
from vicinal.demo.npz import read_arrays

Sample = tuple[vc.Graph, Tensor, int]  # a graph, its vertices' features and its class


def load_samples(path: Path) -> list[Sample]:
    """The file holds all its graphs as one batch."""
    arrays = read_arrays(path, required=["edge_index", "batch", "x", "y"])
    whole = vc.Batch(arrays["edge_index"], arrays["batch"], num_graphs=len(arrays["y"]))
    features = vc.unbatch(whole, torch.from_numpy(arrays["x"]).float())
    return list(zip(vc.unbatch(whole), features, arrays["y"].tolist()))


class GIN(nn.Module):
    def __init__(self, num_features: int, num_classes: int, width: int = 64, depth: int = 3) -> None:
        super().__init__()
        self.convs = nn.ModuleList(
            vc.nn.GINConv(
                nn.Sequential(
                    nn.Linear(each, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, width)
                )
            )
            for each in [num_features] + [width] * (depth - 1)
        )
        self.head = nn.Sequential(nn.Linear(width, width), nn.ReLU(), nn.Linear(width, num_classes))

    def forward(self, x: Tensor, batch: vc.Batch) -> Tensor:
        for conv in self.convs:
            x = conv(x, batch).relu()
        return self.head(vc.nn.global_add_pool(x, batch))


def main(arguments: Sequence[str] | None = None) -> float:
    """Returns the accuracy on the graphs that were held out."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="nci1.npz, or any file with edge_index, batch, x and y")
    parser.add_argument("--epochs", type=int, default=40)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error("--epochs must be at least 1")
    torch.manual_seed(0)

    samples = load_samples(options.data)
    train, test = random_split(samples, [0.9, 0.1])
    loader = DataLoader(train, batch_size=128, shuffle=True, collate_fn=vc.collate)
    test_batch, test_x, test_y = (part.to(options.device) for part in vc.collate(list(test)))
    model = GIN(test_x.shape[1], num_classes=max(y for _, _, y in samples) + 1).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, options.epochs)

    for epoch in range(options.epochs):
        model.train()
        losses = []
        for parts in loader:
            batch, x, y = (part.to(options.device) for part in parts)
            loss = F.cross_entropy(model(x, batch), y)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
        schedule.step()
        model.eval()
        with torch.no_grad():
            accuracy = (model(test_x, test_batch).argmax(1) == test_y).float().mean().item()
        print(f"epoch {epoch}: loss {torch.stack(losses).mean():.3f}, test accuracy {accuracy:.1%}")
    return accuracy


if __name__ == "__main__":
    main()
