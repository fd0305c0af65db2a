"""Two JAX processes of two devices, which pretrain over loopback and are interrupted in several ways.

    unshare -rn python -m tests.helpers.hosts FOLDER FLAGS...

prints each launch's exit statuses as JSON. JAX's coordinator listens on every interface, hence the private network.
"""

import atexit
import json
import multiprocessing
import os
import signal
import sys

from tests.helpers import shortcuts
from tests.helpers.networks import enter_private_network
from xlnet import main
from xlnet.cli import process

# Each launch: its model_dir, and the signal that the second host gets after a step.
LAUNCHES = {
    "unbroken": ("unbroken", None, None),
    "stopped": ("broken", 3, signal.SIGTERM),
    "killed": ("broken", 12, signal.SIGKILL),
    "unshared": ("broken", None, None),
    "restarted": ("broken", None, None),
}


def work(name, host, port, folder, flags):
    from xlnet.data_utils.pretraining import batches
    from xlnet.training.reporting import Reporter

    model_dir, step, number = LAUNCHES[name]
    cluster = {"worker": [f"127.0.0.1:{port}", f"127.0.0.1:{port + 1}"]}
    os.environ["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": host}})
    os.dup2(os.open(f"{folder}/{name}-{host}.log", os.O_WRONLY | os.O_CREAT), 2)
    add, read = Reporter.add, batches.training_batches

    def add_and_signal(reporter, results, first_step):
        add(reporter, results, first_step)
        if host == 1 and reporter.bar.n == step:
            signal.raise_signal(number)

    def note_slots(*arguments, slots, **others):
        print(f"reading {slots}", file=sys.stderr)
        return read(*arguments, slots=slots, **others)

    Reporter.add, batches.training_batches = add_and_signal, note_slots
    model_dir = "elsewhere" if (name, host) == ("unshared", 1) else model_dir
    sys.argv[1:] = [
        "pretrain",
        *flags,
        f"--model_dir={folder}/{model_dir}",
        f"--do_eval={name == 'unbroken'}",
    ]
    try:
        main.main()
    finally:
        atexit._run_exitfuncs()  # a forked process would skip them, and with them JAX's leave-taking


def launch(name, port, folder, flags):
    fork = multiprocessing.get_context("fork")
    hosts = [fork.Process(target=work, args=[name, host, port, folder, flags]) for host in (0, 1)]
    for host in hosts:
        host.start()
    for host in hosts:
        host.join(150)
        host.kill()
        host.join()
    return [host.exitcode for host in hosts]


if __name__ == "__main__":
    enter_private_network()
    os.environ["JAX_NUM_CPU_DEVICES"] = "2"
    process.prepare({"backend": "jax"})
    shortcuts.trace_without_stacks()
    import xlnet.run_pretrain  # noqa: F401 - once, for all launches

    folder, *flags = sys.argv[1:]
    print(json.dumps({name: launch(name, 20500 + 2 * n, folder, flags) for n, name in enumerate(LAUNCHES)}))
