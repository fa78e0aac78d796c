"""Names the subject of each paper in Cora from its words and its citations, with GCN, GAT or GraphSAGE."""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc

SPLITS = "train_mask", "val_mask", "test_mask"


class Classifier(nn.Module):
    def __init__(self, model: str, features: int, classes: int) -> None:
        super().__init__()
        if model == "gat":
            self.hidden = vc.nn.GATConv(features, 8, heads=8, dropout=0.6, activation=F.elu)
            self.output = vc.nn.GATConv(8 * 8, classes, dropout=0.6)
        else:
            layer = vc.nn.GCNConv if model == "gcn" else vc.nn.SAGEConv
            self.hidden = layer(features, 16, activation=F.relu)
            self.output = layer(16, classes)
        self.dropout = nn.Dropout(0.5)

    def forward(self, x: Tensor, graph: vc.Graph) -> Tensor:
        return self.output(self.dropout(self.hidden(x, graph)), graph)


def main(arguments: Sequence[str] | None = None) -> float:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        default=Path(os.environ.get("VICINAL_DATA", "."), "cora.npz"),
        help=f"an .npz file with edge_index, x, y, {', '.join(SPLITS)} (cora.npz in VICINAL_DATA)",
    )
    parser.add_argument("--model", choices=["gcn", "gat", "sage"], default="gcn")
    parser.add_argument("--epochs", type=int, default=200)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args(arguments)
    if not options.data.is_file():
        parser.error(f"there is no file {options.data}: give --data, or set VICINAL_DATA")

    with np.load(options.data) as arrays:
        edge_index, x, y, train, val, test = (
            torch.as_tensor(arrays[name], device=options.device) for name in ("edge_index", "x", "y", *SPLITS)
        )
    graph, x, y = vc.Graph(edge_index, len(x)), F.normalize(x.float(), p=1), y.long()

    torch.manual_seed(0)
    model = Classifier(options.model, x.shape[1], int(y.max()) + 1).to(options.device)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    best_val = best_test = 0.0
    for epoch in range(1, options.epochs + 1):
        optimizer.zero_grad()
        loss = F.cross_entropy(model.train()(x, graph)[train], y[train])
        loss.backward()
        optimizer.step()

        with torch.no_grad():
            correct = (model.eval()(x, graph).argmax(-1) == y).float()
        on_val = correct[val].mean().item()
        if on_val > best_val:
            best_val, best_test = on_val, correct[test].mean().item()
        if epoch % 20 == 0:
            print(f"Epoch {epoch:3}: loss {loss.item():.3f}, validation accuracy {on_val:.1%}")
    print(f"Test accuracy at the best epoch: {best_test:.1%}")
    return best_test


if __name__ == "__main__":
    main()
