"""The workloads, their made-up batches and the timing loop. Every contestant's environment imports this."""

import argparse
import contextlib
import dataclasses
import json
import resource
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np

VOCABULARY = 32_000
DROPOUT = 0.1
LEARNING_RATE = 1e-4
WEIGHT_DECAY = 0.01
MATRIX_SIZE = 4096  # of the large product that stands for the machine's limit


@dataclasses.dataclass(frozen=True, kw_only=True)
class Workload:
    kind: str  # pretrain, finetune, infer, classify or generate
    batch: int
    seq_len: int
    reuse_len: int = 0
    mem_len: int = 0
    targets: int = 0
    new_tokens: int = 0
    lora_rank: int = 0  # of updates to the feed-forward matrices
    layers: int = 12
    width: int = 768
    head_size: int = 64

    @property
    def options(self) -> dict[str, Any]:
        """Under the names that we and transformers share."""
        memory = {"mem_len": self.mem_len, "reuse_len": self.reuse_len, "bi_data": True}
        return {"dropout": DROPOUT} | (memory if self.kind == "pretrain" else {})

    @property
    def sizes(self) -> dict[str, int]:
        """Under the names that the release and transformers share."""
        sizes = {"n_layer": self.layers, "d_model": self.width, "d_inner": 4 * self.width}
        return sizes | {"n_head": self.width // self.head_size, "d_head": self.head_size}

    @property
    def needed_flops(self) -> float:
        """Of the matrix products that no implementation can leave out of a step."""
        if self.kind == "generate":  # the prompt, and then a position of each stream and the softmax
            per_token = self.layers * 22 * self.width**2 + self.width * VOCABULARY
            return (
                dataclasses.replace(self, kind="classify").needed_flops
                + 2.0 * self.batch * self.new_tokens * per_token
            )
        trains, d = self.kind in ("pretrain", "finetune"), self.width
        passes = 3 if trains else 1  # the backward pass has a product for each side
        one_sided = 2 if trains else 1  # the memory and the distances take no gradient
        keys = self.mem_len + self.seq_len
        all_pairs = (self.seq_len + self.targets) * keys - self.reuse_len * (self.seq_len - self.reuse_len)
        wanted = {"pretrain": self.targets, "infer": self.seq_len}.get(self.kind, 1)

        def layer(queries: int, pairs: int) -> int:
            per_row = passes * (10 * queries * d * d + 2 * self.seq_len * d * d + 3 * pairs * d)
            distances = keys + self.seq_len if trains else 0  # inference could keep its table
            return self.batch * per_row + one_sided * (2 * self.batch * self.mem_len + distances) * d * d

        layers = (self.layers - 1) * layer(self.seq_len + self.targets, all_pairs) + layer(
            wanted, wanted * keys
        )
        return 2.0 * (layers + passes * self.batch * self.targets * d * VOCABULARY)

    def example_batch(self) -> dict[str, np.ndarray]:
        rng, rows, length = np.random.default_rng(0), range(self.batch), self.seq_len
        batch = {
            "token_ids": rng.integers(9, VOCABULARY, (self.batch, length)),
            "segment_ids": np.stack([np.arange(length) >= length * 3 // 4 for _ in rows]),
            "labels": rng.integers(0, 2, self.batch),
        }
        if self.kind == "pretrain":
            parts = (self.reuse_len, length - self.reuse_len)
            batch["order"] = np.stack([np.concatenate([rng.permutation(n) for n in parts]) for _ in rows])
            batch["targets"] = np.stack([np.sort(rng.permutation(length)[: self.targets]) for _ in rows])
        return {name: array.astype(np.int32) for name, array in batch.items()}

    def dense_batch(self) -> dict[str, np.ndarray]:
        """The same batch as transformers takes it."""
        batch = self.example_batch()
        dense = {
            "input_ids": batch["token_ids"],
            "token_type_ids": batch["segment_ids"],
            "labels": batch["labels"],
        }
        if self.kind == "infer":
            del dense["labels"]
        if self.kind == "pretrain":
            mapping = np.eye(self.seq_len, dtype=np.float32)[batch["targets"]]
            is_target = mapping.any(axis=1)
            ranks = is_target * (batch["order"] + 1) + (np.arange(self.seq_len) >= self.reuse_len) * 10**6
            hidden = ranks[:, None, :] > (ranks - is_target)[:, :, None]
            labels = np.take_along_axis(batch["token_ids"], batch["targets"], axis=1)
            dense |= {"perm_mask": hidden.astype(np.float32), "target_mapping": mapping, "labels": labels}
        return dense


WORKLOADS = {
    "pretrain-base": Workload(kind="pretrain", batch=4, seq_len=512, reuse_len=256, mem_len=384, targets=85),
    "pretrain-small": Workload(
        kind="pretrain", batch=32, seq_len=128, reuse_len=64, mem_len=96, targets=21, layers=4, width=256
    ),
    "finetune-base": Workload(kind="finetune", batch=16, seq_len=128),
    "infer-base": Workload(kind="infer", batch=8, seq_len=512),
    "generate-1": Workload(kind="generate", batch=1, seq_len=128, new_tokens=128),
    "generate-8": Workload(kind="generate", batch=8, seq_len=128, new_tokens=128),
}
LORA = dataclasses.replace(WORKLOADS["finetune-base"], lora_rank=8)


def serve(make_step: Callable[[Workload, str, bool], Callable[[], object]]) -> None:
    """Takes a step for each line on standard input, and answers with its seconds and the peak memory so far.

    `make_step(workload, precision, compiled)` gives a step that returns only when its work is done.
    """
    parser = argparse.ArgumentParser()
    parser.add_argument("workload", type=json.loads)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--compiled", action="store_true")
    arguments = parser.parse_args()
    with contextlib.redirect_stdout(sys.stderr):
        step = make_step(Workload(**arguments.workload), arguments.precision, arguments.compiled)
    for _ in sys.stdin:
        start = time.perf_counter()
        step()
        seconds, peak = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        print(json.dumps({"seconds": seconds, "peak_gb": peak * 1024 / 1e9}), flush=True)
