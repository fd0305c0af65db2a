"""The command of any fine-tuning task. Its flags are the keywords of `xlnet.finetune`."""

from xlnet.cli import shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags, flags_of
from xlnet.fine_tuning import FineTuning
from xlnet.tasks.entry import entry_of
from xlnet.tasks.inputs import InputOptions


def finetuning_command(task: str, description: str) -> Command:
    entry = entry_of(task)

    def main(flags: Flags) -> None:
        FineTuning(entry, flags.given(*flags.values)).run(show=print)

    shared = {
        "Model": shared_flags.MODEL_FLAGS,
        "Features": flags_of(InputOptions),
        "Training": shared_flags.TRAINING_FLAGS,
        "Optimizer": shared_flags.OPTIMIZER_FLAGS,
        "Devices": shared_flags.DEVICE_FLAGS,
    }
    placed = {flag.name for group in shared.values() for flag in group}
    own = [flag for flag in flags_of(entry.config) if flag.name not in placed]
    groups = {"Files and steps": own, "Task": flags_of(entry.task), **shared}
    return Command(description, groups, main, {**entry.task.optimizer_defaults, **entry.defaults})
