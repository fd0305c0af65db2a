"""One contestant of on_gpu.py: doubles the batch while that gains and time is left. Each size gets a JSON line."""

import argparse
import dataclasses
import gc
import json
import statistics
import sys
import time
from collections.abc import Callable

from workloads import Workload

WORTH_DOUBLING = 1.03
OUT_OF_TIME = 3  # the exit status
FEWEST_STEPS, SECONDS = 5, 1.0
Step = Callable[[], object]


def ours(precision: str) -> tuple[str, Callable[[Workload], Step]]:
    import bare_environment  # noqa: F401
    import jax
    from ours import training_step

    import xlnet

    run = xlnet.RunConfig(precision=precision, num_core_per_host=1)
    run.connect()
    return jax.devices()[0].device_kind, lambda workload: training_step(workload, run)


def peer(precision: str, *, compiled: bool) -> tuple[str, Callable[[Workload], Step]]:
    import torch
    from transformers_torch import make_step

    torch.set_float32_matmul_precision("high")  # TF32, as on JAX
    device = "cuda" if torch.cuda.is_available() else "cpu"

    def fresh_step(workload: Workload) -> Step:
        torch.compiler.reset()  # or a second size would be compiled for shapes that vary
        torch.cuda.empty_cache()
        return make_step(workload, precision, compiled, device=device, by_layer=True)

    return torch.cuda.get_device_name() if torch.cuda.is_available() else "cpu", fresh_step


def seconds_of(step: Step) -> float:
    for _ in range(2):  # the first compiles, and the second has the optimizer's state
        step()
    times: list[float] = []
    while len(times) < FEWEST_STEPS or sum(times) < SECONDS:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contestant", choices=("ours", "plain", "compiled"))
    parser.add_argument("workload", type=json.loads)
    parser.add_argument("precision")
    parser.add_argument("largest_batch", type=int)
    parser.add_argument("seconds", type=float)
    options = parser.parse_args()
    end = time.monotonic() + options.seconds
    if options.contestant == "ours":
        device, make_step = ours(options.precision)
    else:
        device, make_step = peer(options.precision, compiled=options.contestant == "compiled")
    workload, best = Workload(**options.workload), 0.0
    while 2 <= workload.batch <= options.largest_batch:
        gc.collect()
        start = time.monotonic()
        try:
            rate = workload.batch * workload.seq_len / seconds_of(make_step(workload))
        except (MemoryError, RuntimeError) as error:
            if not isinstance(error, MemoryError) and "out of memory" not in str(error).lower():
                raise
            if best:
                return
            workload = dataclasses.replace(workload, batch=workload.batch // 2)
            continue
        print(json.dumps({"device": device, "batch": workload.batch, "tokens_per_second": rate}), flush=True)
        if rate < WORTH_DOUBLING * best:
            return
        if 2 * time.monotonic() - start > end and workload.batch < options.largest_batch:
            sys.exit(OUT_OF_TIME)
        workload, best = dataclasses.replace(workload, batch=2 * workload.batch), rate


if __name__ == "__main__":
    main()
