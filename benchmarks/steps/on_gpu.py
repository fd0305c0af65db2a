"""`make bench-gpu`: the JAX engine's whole training step beside transformers on PyTorch, on one GPU.

It needs JAX, Keras, PyTorch, transformers and PEFT, and installs nothing. Each contestant has the device alone, in a
process of its own, for a part of the time that is left or until its first result. Both compilers keep caches, so a
second run gets further.
"""

import argparse
import contextlib
import dataclasses
import itertools
import json
import os
import signal
import subprocess
import sys
import time
from typing import Any

from runners import HERE, QUIET
from sweep import OUT_OF_TIME
from workloads import LORA, WORKLOADS, Workload

SECONDS, SECONDS_TO_CHECK = 570, 90
# In their order, with their parts of the time. The plain peer needs no compiler, so it finds where the others begin.
CONTESTANTS = {"plain": 1, "ours": 3, "compiled": 2}
CUT_SHORT = "its time ran out"
SMALL = {"layers": 2, "width": 128, "seq_len": 64}
SMALL_PRETRAINING = {"reuse_len": 32, "mem_len": 48, "targets": 10}
ENVIRONMENT = (
    {"XLA_PYTHON_CLIENT_MEM_FRACTION": "0.92"} | QUIET | os.environ
)  # JAX would stop at three quarters


def run_script(script: str, *arguments: object, seconds: float) -> tuple[int | None, str, str]:
    """Returns the exit status, which is None if the time ran out, and the standard output and error."""
    command = [sys.executable, HERE / script, *map(str, arguments)]
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=ENVIRONMENT, start_new_session=True, **pipes) as process:
        try:
            process.communicate(timeout=seconds)
        except subprocess.TimeoutExpired:
            pass
        finally:
            status = process.poll()
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # with its compiler's workers
        return status, *process.communicate()


def sweep(
    contestant: str, workload: Workload, precision: str, largest: int, part: float, end: float
) -> dict[str, Any]:
    """Returns the contestant's best batch size and rate, if it got to one, and a `note` on how it ended."""
    seconds = max(end - time.monotonic(), 0)
    arguments = (contestant, json.dumps(vars(workload)), precision, largest, part * seconds)
    status, out, err = run_script("sweep.py", *arguments, seconds=seconds)
    sizes = [json.loads(line) for line in out.splitlines() if line.startswith("{")]
    note = {0: "", None: CUT_SHORT, OUT_OF_TIME: CUT_SHORT}.get(status, f"failed: {err.strip()[-200:]!r}")
    best = max(sizes, key=lambda size: size["tokens_per_second"], default={})
    return best | {"tried": [size["batch"] for size in sizes], "note": note}


def line_of(contestant: str, result: dict[str, Any]) -> str:
    found = "no result"
    if result["tried"]:
        found = "{tokens_per_second:,.0f} tokens/s at batch {batch} of {tried}, on {device}".format(**result)
    return f"  {contestant:<9}{found}" + (f"; {result['note']}" if result["note"] else "")


def verdict(results: dict[str, dict[str, Any]]) -> str:
    rates = {name: result["tokens_per_second"] for name, result in results.items() if result["tried"]}
    if "ours" not in rates or len(rates) == 1:
        return "There is nothing to compare."
    if len({results[name]["device"] == "cpu" for name in rates}) > 1:
        return "Only one of JAX and PyTorch has the GPU, so the rates can't be compared."
    ratios = (
        f"{rates['ours'] / rate:.2f} times the {name} peer" for name, rate in rates.items() if name != "ours"
    )
    is_settled = not any(result["note"] for result in results.values())
    return f"Ours is {' and '.join(ratios)}" + (
        "." if is_settled else ", but not every sweep got to its end."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--small", action="store_true", help="2 narrow layers. The default without a GPU.")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all of it")
    options = parser.parse_args()
    end = time.monotonic() + options.seconds

    status, out, err = run_script("reference_check.py", seconds=min(SECONDS_TO_CHECK, options.seconds))
    if not out:
        raise SystemExit(f"The check against the release did not finish.\n{err[-2000:]}")
    print(out, flush=True)
    workloads = {name: WORKLOADS[name] for name in ("pretrain-base", "finetune-base")} | {
        "finetune-base with LoRA": LORA
    }
    if is_small := options.small or "JAX's CPU" in out:
        print("The models are small, so these figures show only that the benchmark works.\n")
        workloads = {
            f"{name.replace('-base', '')}, small": dataclasses.replace(
                workload, **SMALL, **SMALL_PRETRAINING if workload.mem_len else {}
            )
            for name, workload in workloads.items()
        }
    cells = list(itertools.product(("bfloat16", "float32"), workloads))
    parts_left, has_failed = len(cells) * sum(CONTESTANTS.values()), status != 0
    for precision, name in cells:
        print(f"{name}, {precision}")
        workload, results = workloads[name], {}
        largest = workload.batch * (2 if is_small else 256)
        for contestant, parts in CONTESTANTS.items():
            part, parts_left = parts / parts_left, parts_left - parts
            results[contestant] = result = sweep(contestant, workload, precision, largest, part, end)
            print(line_of(contestant, result), flush=True)
            has_failed |= contestant == "ours" and (
                not result["tried"] or result["note"].startswith("failed")
            )
            if contestant == "plain":
                workload = dataclasses.replace(workload, batch=result.get("batch", workload.batch))
        print(f"  {verdict(results)}\n", flush=True)
    raise SystemExit(has_failed)


if __name__ == "__main__":
    main()
