"""Draws the speed-ups in files that `./dev bench --json` wrote, as an SVG on standard output."""

import argparse
import json
import sys
from collections import defaultdict
from pathlib import Path

from matplotlib import rc_context
from matplotlib.figure import Figure


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench chart", description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, metavar="FILE.json")
    times: dict[str, dict[str, dict[str, float]]] = defaultdict(lambda: defaultdict(dict))
    for file in parser.parse_args().files:
        for row in json.loads(file.read_text())["results"]:
            if "training" in row and not row["huge_pages"]:
                times[row["graph"]][row["workload"]][row["peer"]] = row["training"]

    figure = Figure(figsize=(9, 3.6), layout="constrained")
    axes = figure.add_subplot(yscale="log", ylabel="training speed-up over the fastest peer")
    for (graph, workloads), marker in zip(times.items(), "osD^vP*X"):
        ours = {name: peers.pop("vicinal") for name, peers in workloads.items()}
        ratios = [min(peers.values()) / ours[name] for name, peers in workloads.items()]
        axes.plot(list(workloads), ratios, marker, label=graph)
    axes.axhline(1, color="black", linewidth=0.8)
    ticks = [1, 2, 5, 10, 20, 50]
    axes.set_yticks(ticks, [f"{tick}×" for tick in ticks])
    axes.grid(axis="y", alpha=0.3)
    figure.legend(loc="outside right center", frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "vicinal"}):
        figure.savefig(sys.stdout, format="svg", metadata={"Date": None, "Creator": None})


if __name__ == "__main__":
    main()
