"""Pretrain XLNet on the records of `xlnet prepare`, or measure a model's held-out loss.

  python run_pretrain.py --record_info_dir=records --model_dir=my_model --d_model=256 --do_eval

Sizes, the rate and the number of steps that are left out are chosen, and printed.
"""

import logging

import xlnet
from xlnet import runs
from xlnet.choices import Choices
from xlnet.cli import pretraining_choices, pretraining_flags, shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags
from xlnet.tasks import pretraining

log = logging.getLogger("xlnet")


def main(flags: Flags) -> None:
    steps = pretraining_flags.steps(flags)
    given = flags.given(*flags.values)
    runs.check_optimizer(given)
    run = runs.run_config(given, steps)
    choices = Choices(given, {*flags.values}, trains=steps.train)
    model = runs.starting_model(given, steps, has_sizes=True)
    train, held_out = pretraining_flags.open_splits(flags, steps, model, is_resumed=bool(choices.resumed))
    if steps.train:
        train = pretraining_choices.choose(choices, flags, model, train)
        flags, run = flags.with_values(choices.chosen), run.on_same_devices(chosen=choices.chosen)
        optimizer = runs.optimizer_config(choices.settings)
    task: pretraining.Task = pretraining_flags.task(flags, model, train or held_out)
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
    if not steps.evaluate:
        log.info(
            "Nothing was scored, since no records were held out. Prepare a dev split, and add `do_eval`."
        )
    else:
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
        "train_batch_size": 16,
        **pretraining.Task.optimizer_defaults,
    },
)

if __name__ == "__main__":
    COMMAND.run_as_script()
