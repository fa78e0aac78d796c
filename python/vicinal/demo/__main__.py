"""Trains a graph network with Vicinal, and times the same one in plain PyTorch."""

import argparse
from collections.abc import Sequence
from pathlib import Path

import torch
from tqdm import tqdm

from vicinal.demo import datasets, training
from vicinal.demo.messages import Messages, PlainMessages, VicinalMessages
from vicinal.demo.models import MODELS

# Enough for a steady median. Training to the end without Vicinal would take most of the demo's time.
_PLAIN_EPOCHS = 10


def _train(
    model: str, data: datasets.Dataset, messages: Messages, epochs: int, seed: int
) -> list[training.Epoch]:
    history = []
    with tqdm(total=epochs, desc=f"{messages.name:13}", unit="epoch") as bar:
        for epoch in training.train(model, data, messages, epochs, seed):
            history.append(epoch)
            bar.set_postfix_str(f"loss {epoch.loss:.3f}, validation {epoch.val_accuracy:.1%}", refresh=False)
            bar.update()
    return history


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m vicinal.demo", description=__doc__)
    parser.add_argument(
        "--data",
        type=Path,
        metavar="FILE.npz",
        help="a graph to use in place of the generated one: edge_index [2, E], x [N, F], y [N] (negative if "
        "unlabelled), and optionally train_mask, val_mask and test_mask, of whose splits the first is used",
    )
    parser.add_argument("--model", choices=MODELS, default="gat", help="default: %(default)s")
    parser.add_argument("--epochs", type=int, default=training.EPOCHS, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="for weights and dropout (default: %(default)s)")
    options = parser.parse_args(arguments)
    if options.epochs < 1:
        parser.error(f"--epochs must be at least 1, not {options.epochs}")
    try:
        data = datasets.load(options.data) if options.data else datasets.generate()
    except (OSError, TypeError, ValueError) as error:
        parser.error(str(error))

    print(
        f"{options.model.upper()} on the {data.name} graph: {data.graph.num_dst:,} vertices "
        f"({len(data.train_ids):,} to train on), {data.graph.num_edges:,} edges, {data.num_classes} classes; "
        f"{torch.get_num_threads()} threads",
        flush=True,
    )
    ours = _train(options.model, data, VicinalMessages(data.graph), options.epochs, options.seed)
    plain = _train(
        options.model, data, PlainMessages(data.graph), min(options.epochs, _PLAIN_EPOCHS), options.seed
    )

    our_step, plain_step = training.typical_step_seconds(ours), training.typical_step_seconds(plain)
    print(f"Test accuracy: {training.final_accuracy(ours):.1%}")
    print(
        f"Training step: {our_step * 1e3:.1f} ms with Vicinal, {plain_step * 1e3:.1f} ms in plain PyTorch "
        f"({plain_step / our_step:.1f}× as long)"
    )


if __name__ == "__main__":
    main()
