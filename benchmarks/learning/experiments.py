"""What the experiments share: the product's commands, a few at a time, and results that outlast a restart."""

import argparse
import concurrent.futures
import json
import os
import queue
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"
sys.path.append(str(HERE.parent / "steps"))

from runners import describe_machine, has_bfloat16  # noqa: E402

PRECISION = "bfloat16" if has_bfloat16() else "float32"
_own = threading.local()


def argument_parser(description: str, *, needs_data: bool = True) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    if needs_data:
        parser.add_argument("data", type=Path, help="holds corpus/, glue_data/, aclImdb/ and WikiQA/")
    parser.add_argument("--work", type=Path, default=HERE / "work", help="for records, models and logs")
    parser.add_argument("--results", type=Path, default=HERE / "results")
    return parser


def arguments(description: str, *, needs_data: bool = True, **numbers: int) -> argparse.Namespace:
    parser = argument_parser(description, needs_data=needs_data)
    for name, default in numbers.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    return parser.parse_args()


def xlnet(log: Path, *words: object, **flags: object) -> str:
    """Runs a command, with its log in a file, and returns what it prints. Each command resumes by itself."""
    return run(log, sys.executable, "-m", "xlnet", *words, *(f"--{name}={flags[name]}" for name in flags))


def run(log: Path, *command: object) -> str:
    """Runs a program on this job's core."""
    pinned = ["taskset", "--cpu-list", str(_own.core)] if hasattr(_own, "core") else []
    log.parent.mkdir(parents=True, exist_ok=True)
    with log.open("a") as errors:
        print("$", *command[1:], file=errors, flush=True)
        done = subprocess.run([*pinned, *map(str, command)], stdout=subprocess.PIPE, stderr=errors, text=True)
        errors.write(done.stdout[:2000])
    if done.returncode:
        raise SystemExit(f"A command failed; see {log}")
    return done.stdout


def results_of(model_dir: Path) -> dict[str, float]:
    content = json.loads((model_dir / "eval_results.json").read_text())
    return {name.removeprefix("eval_"): value for name, value in content.items() if isinstance(value, float)}


def run_missing(path: Path, jobs: Mapping[str, Callable[[], dict[str, Any]]]) -> dict[str, Any]:
    """Adds the jobs that `path` lacks to it, as each ends. Small models make best use of a core each."""
    results = json.loads(path.read_text()) if path.exists() else {}
    cores, lock = queue.SimpleQueue[int](), threading.Lock()
    for core in os.sched_getaffinity(0):
        cores.put(core)

    def take_a_core() -> None:
        _own.core = cores.get()

    def run_job(name: str) -> None:
        started = time.monotonic()
        result = jobs[name]() | {"seconds": round(time.monotonic() - started), "machine": describe_machine()}
        with lock:
            results[name] = result
            path.parent.mkdir(parents=True, exist_ok=True)
            path.with_suffix(".partial").write_text(json.dumps(results, indent=1, sort_keys=True) + "\n")
            path.with_suffix(".partial").replace(path)
        print(name, {key: value for key, value in result.items() if not isinstance(value, list)}, flush=True)

    with concurrent.futures.ThreadPoolExecutor(cores.qsize(), initializer=take_a_core) as pool:
        list(pool.map(run_job, [name for name in jobs if name not in results]))
    return results


def spread(values: Sequence[float], scale: float = 1, digits: int = 1) -> str:
    """The mean, and the lowest and highest."""
    mean, low, high = (
        f"{scale * value:.{digits}f}" for value in (statistics.mean(values), min(values), max(values))
    )
    return f"{mean} ({low} to {high})" if len(values) > 1 else mean


def print_table(headings: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    for cells in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(map(str, cells)), "|")
