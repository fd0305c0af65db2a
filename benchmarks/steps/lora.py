"""A step of finetune-base with LoRA, beside our full step and transformers with PEFT on the same matrices."""

import argparse
import contextlib

from run import TORCH
from runners import HERE, OURS, Runner, describe_machine, in_turn
from workloads import LORA, WORKLOADS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peer", default=TORCH, help="has PyTorch, transformers and PEFT")
    parser.add_argument("--compiled", action="store_true", help="also time it under torch.compile")
    parser.add_argument("--steps", type=int, default=5)
    options = parser.parse_args()
    peer = (options.peer, HERE / "transformers_torch.py")
    contestants = {
        "Ours with LoRA": (OURS, LORA),
        "Ours, all weights": (OURS, WORKLOADS["finetune-base"]),
        "transformers with PEFT": (peer, LORA),
        **({"The same, compiled": ((*peer, "--compiled"), LORA)} if options.compiled else {}),
    }
    with contextlib.ExitStack() as stack:
        runners = {name: stack.enter_context(Runner(*each)) for name, each in contestants.items()}
        results = in_turn(runners, steps=options.steps, seconds=0, pause=0.3)
    print(describe_machine())
    for name, each in results.items():
        ratio = each["seconds"] / results["Ours with LoRA"]["seconds"]
        print(
            "| {} | {seconds:.2f} ({fastest:.2f} to {slowest:.2f}) | {:.2f} | {peak_gb:.2f} |".format(
                name, ratio, **each
            )
        )


if __name__ == "__main__":
    main()
