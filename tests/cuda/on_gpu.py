"""Checks and times a wheel of Vicinal on this machine's GPU. It builds nothing and needs no network."""

import argparse
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).parents[2]
PYTEST = [sys.executable, "-m", "pytest", "-q", "--device=cuda", "-p", "no:cacheprovider"]
SANITIZERS = ["memcheck", "racecheck", "synccheck"]
SANITIZED = ["tests/cuda/test_kernels.py", "-m", "sanitized"]


def run(command: list[str], log: Path, **environment: str) -> bool:
    """Whether it succeeded. Output is shown as it comes, so that a run which is cut short leaves some."""
    with (
        subprocess.Popen(
            command,
            cwd=ROOT,
            env=os.environ | environment | {"PYTHONUNBUFFERED": "1"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process,
        log.open("a", buffering=1) as file,
    ):
        for line in process.stdout:
            print(line, end="", flush=True)
            file.write(line)
    return process.returncode == 0


def run_tests(log: Path) -> bool:
    # These have nothing for a GPU, and import packages that its machine may lack.
    ignored = [f"--ignore=tests/test_{name}.py" for name in ("conversions", "notebooks")]
    options = ["--numprocesses=logical", "--maxprocesses=16", "--tb=short", *ignored]
    return run([*PYTEST, *options], log, OMP_NUM_THREADS="1")


def run_sanitizers(log: Path) -> bool:
    program = shutil.which("compute-sanitizer") or shutil.which("/usr/local/cuda/bin/compute-sanitizer")
    if not program:
        print("compute-sanitizer was not found; it comes with the CUDA Toolkit", file=sys.stderr)
        return False

    def sanitize(tool: str) -> bool:
        # PyTorch probes the driver with calls that fail, and its cache would hide where each tensor ends.
        options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no"]
        return run([program, *options, *PYTEST, *SANITIZED], log, PYTORCH_NO_CUDA_MEMORY_CACHING="1")

    with ThreadPoolExecutor(len(SANITIZERS)) as pool:
        return all(list(pool.map(sanitize, SANITIZERS)))


def run_benchmark(graph: str, log: Path) -> bool:
    options = [
        "--device",
        "cuda",
        "--graphs",
        graph,
        "--seconds",
        "0.5",
        "--json",
        str(log.with_suffix(".json")),
    ]
    return run([sys.executable, "-m", "benchmarks", *options], log)


PARTS = {
    "tests": run_tests,
    "sanitize": run_sanitizers,
    "citation": functools.partial(run_benchmark, "citation"),
    "social": functools.partial(run_benchmark, "social"),
}


def install(wheel: Path, folder: str) -> bool:
    """With the pure Python wheels beside it, which `./dev wheel` puts there."""
    wheels = [wheel, *wheel.parent.glob("*-none-any.whl")]
    options = ["--quiet", "--no-index", "--no-deps", "--disable-pip-version-check", "--target", folder]
    options.append("--ignore-requires-python")  # this machine's Python may be older than users are asked for
    return subprocess.run([sys.executable, "-m", "pip", "install", *options, *wheels]).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="./dev gpu", description=__doc__)
    parser.add_argument("wheel", type=Path, help="as ./dev wheel makes it")
    parser.add_argument(
        "--parts",
        nargs="+",
        choices=PARTS,
        default=list(PARTS),
        help="the numerical suite, compute-sanitizer on a sample, and the benchmark on two graphs",
    )
    parser.add_argument(
        "--out", type=Path, default=ROOT / "build" / "gpu", help="for logs (default: build/gpu)"
    )
    options = parser.parse_args()
    if not options.wheel.is_file():
        parser.error(f"there is no file {options.wheel}")
    options.out.mkdir(parents=True, exist_ok=True)

    outcomes = {}
    with tempfile.TemporaryDirectory(prefix="vicinal-gpu-") as folder:
        if not install(options.wheel, folder):
            return 1
        os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [folder, os.environ.get("PYTHONPATH")]))
        if subprocess.run(
            [sys.executable, "-c", "import vicinal; vicinal.Graph([], 0).to('cuda')"]
        ).returncode:
            return 1
        for part in options.parts:
            log, start = options.out.resolve() / f"{part}.log", time.monotonic()
            log.unlink(missing_ok=True)
            outcomes[part] = PARTS[part](log), time.monotonic() - start
    for part, (passed, seconds) in outcomes.items():
        print(f"{part}: {'passed' if passed else 'FAILED'} in {seconds:.0f} s")
    return int(not all(passed for passed, _ in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
