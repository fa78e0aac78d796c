"""Full-batch training of a vertex classifier."""

import statistics
import time
from collections.abc import Iterator
from dataclasses import dataclass

import torch
import torch.nn.functional as F

from vicinal.demo.datasets import Dataset
from vicinal.demo.messages import Messages
from vicinal.demo.models import MODELS

EPOCHS = 200
_WEIGHT_DECAY = 5e-4


@dataclass(frozen=True)
class Epoch:
    loss: float
    step_seconds: float
    val_accuracy: float
    test_accuracy: float


def train(model_name: str, data: Dataset, messages: Messages, epochs: int, seed: int) -> Iterator[Epoch]:
    """Trains a new model, and reports after each epoch."""
    torch.manual_seed(seed)
    model = MODELS[model_name](data.num_features, data.num_classes)
    optimizer = torch.optim.Adam(model.parameters(), model.learning_rate, weight_decay=_WEIGHT_DECAY)
    for _ in range(epochs):
        start = time.perf_counter()
        optimizer.zero_grad()
        logits = model.train()(data.features, messages)
        loss = F.cross_entropy(logits[data.train_ids], data.labels[data.train_ids])
        torch.autograd.backward(loss)
        optimizer.step()
        step_seconds = time.perf_counter() - start

        with torch.no_grad():
            correct = (model.eval()(data.features, messages).argmax(-1) == data.labels).float()
        yield Epoch(
            loss.item(),
            step_seconds,
            correct[data.val_ids].mean().item(),
            correct[data.test_ids].mean().item(),
        )


def final_accuracy(history: list[Epoch]) -> float:
    """The test accuracy at the epoch that did best on the validation set."""
    return max(history, key=lambda epoch: epoch.val_accuracy).test_accuracy


def typical_step_seconds(history: list[Epoch]) -> float:
    """The median, which leaves out the first step's compiling."""
    return statistics.median(epoch.step_seconds for epoch in history)
