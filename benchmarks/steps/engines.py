"""`make bench-engines`: the training step on JAX beside TensorFlow, in single steps taken in turn.

JAX is started twice with a new compilation cache, so its second start is that of a restarted run.
"""

import argparse
import os
import sys
import tempfile
import time

from runners import HERE, Runner, describe_machine, in_turn
from workloads import WORKLOADS

TRAINING = [name for name, workload in WORKLOADS.items() if workload.kind in ("pretrain", "finetune")]


def started(backend: str, name: str, precision: str) -> tuple[Runner, float]:
    """Returns the runner, and the seconds from its process's start to the end of its first step."""
    start = time.perf_counter()
    runner = Runner(
        ("env", f"KERAS_BACKEND={backend}", sys.executable, HERE / "ours.py"), WORKLOADS[name], precision
    )
    return runner, time.perf_counter() - start


def row(name: str, precision: str, steps: int) -> str:
    cold, cold_start = started("jax", name, precision)
    with cold:
        pass
    (jax, warm_start), (tensorflow, start) = (
        started(backend, name, precision) for backend in ("jax", "tensorflow")
    )
    with jax, tensorflow:
        jax.step(), tensorflow.step()  # their memory settles
        ours, theirs = in_turn({"jax": jax, "tensorflow": tensorflow}, steps=steps, seconds=20).values()
    cells = [
        name,
        *("{seconds:.2f} ({fastest:.2f} to {slowest:.2f})".format(**side) for side in (ours, theirs)),
        f"**{ours['seconds'] / theirs['seconds']:.2f}**",
        f"{max(ours['peak_gb'], cold.peak_gb):.2f} / {theirs['peak_gb']:.2f}",
        f"{cold_start - ours['seconds']:.0f} / {warm_start - ours['seconds']:.0f} / {start - theirs['seconds']:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workloads", nargs="+", choices=TRAINING, default=TRAINING)
    parser.add_argument("--precision", choices=("float32", "bfloat16"), default="float32")
    parser.add_argument("--steps", type=int, default=5, help="that each side takes at least")
    options = parser.parse_args()
    print(describe_machine())
    print(
        "| Workload | JAX, s | TensorFlow, s | Ratio | Peak GB | Ready after, s: JAX / cached / TensorFlow |"
    )
    with tempfile.TemporaryDirectory() as os.environ["JAX_COMPILATION_CACHE_DIR"]:
        for workload in options.workloads:
            print(row(workload, options.precision, options.steps), flush=True)
