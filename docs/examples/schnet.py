"""SchNet, trained on forces. A force is a gradient of the energy, so training takes second derivatives.

The molecules come without forces, so the labels are those of a Morse potential between the atoms within the
cutoff: (1 - exp(1.5 - r))² for a pair r ångströms apart.
"""

import argparse
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import vicinal as vc

CUTOFF = 5.0  # ångströms
GAUSSIANS = 32


class ShiftedSoftplus(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return F.softplus(x) - math.log(2)


def mlp(in_width: int, width: int, out_width: int, bias: bool = True) -> nn.Module:
    return nn.Sequential(nn.Linear(in_width, width), ShiftedSoftplus(), nn.Linear(width, out_width, bias))


class Interaction(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.linspace(0, CUTOFF, GAUSSIANS))
        self.filter_mlp = mlp(GAUSSIANS, width, width)
        self.before = nn.Linear(width, width, bias=False)
        self.after = mlp(width, width, width)

    def filter(self, distance: Tensor) -> Tensor:
        spacing = CUTOFF / (GAUSSIANS - 1)
        expanded = torch.exp(-0.5 * ((distance - self.centres) / spacing) ** 2)
        return self.filter_mlp(expanded) * (torch.cos(distance * math.pi / CUTOFF) + 1) / 2

    @vc.vertex
    def forward(self, v: Any, h: Tensor, pos: Tensor) -> Tensor:
        gathered = sum(self.before(h[u]) * self.filter((pos[u] - pos[v]).norm()) for u in v.in_neighbors)
        return h[v] + self.after(gathered)


class SchNet(nn.Module):
    def __init__(self, num_species: int, width: int, depth: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(num_species, width)
        self.interactions = nn.ModuleList(Interaction(width) for _ in range(depth))
        self.readout = mlp(width, width // 2, 1, bias=False)  # a constant energy exerts no force

    def energy(self, graph: vc.Graph, species: Tensor, pos: Tensor) -> Tensor:
        h = self.embedding(species)
        for interaction in self.interactions:
            h = interaction(graph, h, pos)
        return self.readout(h).sum()

    @torch.enable_grad()
    def forward(self, graph: vc.Graph, species: Tensor, pos: Tensor) -> Tensor:
        """The force on each atom."""
        pos = pos.detach().requires_grad_()
        return -torch.autograd.grad(self.energy(graph, species, pos), pos, create_graph=True)[0]


@vc.vertex
def morse_force(v: Any, pos: Tensor) -> Tensor:
    offsets = [pos[u] - pos[v] for u in v.in_neighbors]
    decays = [torch.exp(1.5 - offset.norm()) for offset in offsets]
    return sum(2 * decay * (1 - decay) * offset / offset.norm() for decay, offset in zip(decays, offsets))


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="cox2.npz: one-hot species x, positions pos and molecule ids batch")
    parser.add_argument("--molecules", type=int, default=237, help="how many to train on")
    parser.add_argument("--steps", type=int, default=50)
    options = parser.parse_args(arguments)
    torch.manual_seed(0)

    with np.load(options.data) as data:
        chosen = data["batch"] < options.molecules
        x, pos, molecule = (torch.from_numpy(data[name][chosen]) for name in ("x", "pos", "batch"))
    graph, species = vc.radius_graph(pos, CUTOFF, molecule), x.argmax(1)
    labels = morse_force(graph, pos)
    model = SchNet(num_species=x.shape[1], width=32, depth=2)
    optimizer = torch.optim.Adam(model.parameters(), lr=0.005)
    for step in range(options.steps):
        loss = F.mse_loss(model(graph, species, pos), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(f"step {step}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
