"""Pretrain XLNet on the records of `xlnet prepare`, or measure a model's held-out loss.

  python run_pretrain.py --record_info_dir=records --model_dir=my_model --preset=base --mem_len=384 \\
      --train_batch_size=32 --train_steps=100000 --eval_record_info_dir=held_out
"""

import xlnet
from xlnet import runs
from xlnet.cli import pretraining_flags, shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags
from xlnet.tasks import pretraining


def main(flags: Flags) -> None:
    steps = pretraining_flags.steps(flags)
    given = flags.given(*flags.values)
    optimizer, run = runs.optimizer_config(given, flags.values), runs.run_config(given, steps)
    model = runs.starting_model(given, steps, has_sizes=True)
    train, held_out = pretraining_flags.open_splits(flags, steps, model)
    task: pretraining.Task = pretraining_flags.task(flags, steps, model, train or held_out)
    estimator = xlnet.Estimator(task, run)

    hooks = []
    if steps.evaluate:
        eval_input = task.input(held_out, batch_size=pretraining_flags.eval_batch_size(flags, run, task))
        if flags.eval_steps:
            hooks.append(xlnet.hooks.Evaluate(eval_input, every=flags.eval_steps))
    if steps.train:
        train_input = task.input(train, batch_size=flags.train_batch_size)
        if run.dry_run:
            print(estimator.plan(train_input, optimizer))
            return
        estimator.train(train_input, optimizer, hooks=hooks)
    if steps.evaluate:
        print(runs.format_metrics(estimator.evaluate(eval_input)))


COMMAND = Command(
    __doc__,
    {
        "Records": pretraining_flags.RECORD_FLAGS,
        "Settings that come from the records, and are checked if given": pretraining_flags.SETTING_FLAGS,
        "Pretraining": pretraining_flags.PRETRAINING_FLAGS,
        "Architecture": pretraining_flags.ARCHITECTURE_FLAGS,
        "Model": shared_flags.MODEL_FLAGS,
        "Training": shared_flags.TRAINING_FLAGS,
        "Optimizer": shared_flags.OPTIMIZER_FLAGS,
        "Devices": shared_flags.DEVICE_FLAGS,
    },
    main,
    defaults={
        "dropout": 0.0,
        "dropatt": 0.0,
        "learning_rate": 1e-4,
        "train_batch_size": 16,
        "train_steps": 100_000,
        **pretraining_flags.RELEASE_ARCHITECTURE,
        **pretraining.Task.optimizer_defaults,
    },
)

if __name__ == "__main__":
    COMMAND.run_as_script()
