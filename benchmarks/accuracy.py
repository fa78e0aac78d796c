"""Trains GCN and GAT over several seeds, with Vicinal and in plain PyTorch, and compares test accuracy."""

import argparse
import itertools
import statistics
from collections import defaultdict
from collections.abc import Sequence

from tqdm import tqdm

from benchmarks import graphs, markdown
from vicinal.demo import datasets, training
from vicinal.demo.messages import PlainMessages, VicinalMessages
from vicinal.demo.models import MODELS


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="./dev bench accuracy", description=__doc__)
    parser.add_argument(
        "--data", default="cora", help="a name in VICINAL_DATA, or an .npz file (default: cora)"
    )
    parser.add_argument("--seeds", type=int, default=10, help="how many, from 0 (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=training.EPOCHS, help="default: %(default)s")
    options = parser.parse_args(arguments)
    if options.seeds < 1 or options.epochs < 1:
        parser.error("--seeds and --epochs must be at least 1")
    try:
        data = datasets.load(graphs.locate(options.data))
    except (TypeError, ValueError) as error:
        parser.error(str(error))

    sides = VicinalMessages(data.graph), PlainMessages(data.graph)
    percents = defaultdict(list)
    for model, messages, seed in tqdm(
        list(itertools.product(MODELS, sides, range(options.seeds))), unit="run"
    ):
        history = list(training.train(model, data, messages, options.epochs, seed))
        percents[model, messages].append(100 * training.final_accuracy(history))

    rows = []
    for model in MODELS:
        ours, plain = (percents[model, messages] for messages in sides)
        spreads = [f"{statistics.mean(side):.2f} ± {statistics.pstdev(side):.2f}" for side in (ours, plain)]
        rows.append([model.upper(), *spreads, f"{statistics.mean(ours) - statistics.mean(plain):+.2f}"])
    print(
        f"Test accuracy in % on {data.name}: mean ± standard deviation over seeds 0 to {options.seeds - 1}.\n"
    )
    print(markdown.table(["Model", *(messages.name for messages in sides), "Difference"], rows))


if __name__ == "__main__":
    main()
