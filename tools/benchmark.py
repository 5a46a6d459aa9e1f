"""Time each feature through the API and the command line, with its peak memory.

    python tools/benchmark.py DATA WORK [CASE...] [--scoring REFERENCES PREDICTIONS]

DATA is what make_scenes.py writes. WORK gets long recordings, exports and caches: about 9 GB, which
later runs use again. A CASE is a pattern such as "train*"; by default all are run. Each runs in a
process of its own, and the two yardsticks come first, so that figures carry over as ratios.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from fnmatch import fnmatch
from pathlib import Path

from benchmark_cases import CASES, Command, Inputs, Work

_YARDSTICKS = ("stft", "matmul")
_LEAST_SECONDS = 2.0
_MOST_REPEATS = 30


def best_seconds(work: Work) -> float:
    """The least of some runs, of which the first warms up unless it is long."""
    times: list[float] = []
    while len(times) < _MOST_REPEATS and (len(times) < 2 or sum(times[1:]) < _LEAST_SECONDS):
        start = time.perf_counter()
        work.run()
        times.append(time.perf_counter() - start)
        if work.once:
            break
    return min(times)


def peak_megabytes() -> float:
    status = Path("/proc/self/status").read_text()
    return int(status.split("VmHWM:")[1].split()[0]) / 1000


def measure(name: str, inputs: Inputs) -> None:
    work = CASES[name](inputs)
    seconds = best_seconds(work)
    megabytes = work.run.megabytes if isinstance(work.run, Command) else peak_megabytes()
    print(json.dumps([seconds, work.amount, work.unit, megabytes]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("cases", nargs="*", default=["*"], metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--scoring", nargs=2, type=Path, help="default: the test labels, twice")
    parser.add_argument("--measure", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    inputs = Inputs(arguments.data.resolve(), arguments.work.resolve(), arguments.scoring)
    if arguments.measure:
        measure(arguments.measure, inputs)
        return

    print(f"{'case':34}{'seconds':>9}{'MB':>7}  speed")
    chosen = [name for name in CASES if any(fnmatch(name, case) for case in arguments.cases)]
    rates = {}
    for name in dict.fromkeys([*_YARDSTICKS, *chosen]):
        backend = next((b for b in ("jax", "torch") if name.endswith(b)), "tensorflow")
        process = subprocess.run(
            [sys.executable, *sys.argv, "--measure", name],
            env=os.environ | {"KERAS_BACKEND": backend, "KERAS_SELD_CACHE": str(inputs.cache)},
            capture_output=True,
            text=True,
        )
        if process.returncode:
            print(f"{name:34}failed: {process.stderr.strip().splitlines()[-1]}", flush=True)
            continue
        seconds, amount, unit, megabytes = json.loads(process.stdout.splitlines()[-1])
        speed = f"{amount / seconds:,.0f} {unit}" if amount else ""
        if name in _YARDSTICKS:
            rates[unit] = amount / seconds
        elif amount and unit in rates:
            speed += f"; {amount / seconds / rates[unit]:.2f} of the yardstick's"
        print(f"{name:34}{seconds:9.3f}{megabytes:7.0f}  {speed}", flush=True)


if __name__ == "__main__":
    main()
