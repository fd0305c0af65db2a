"""Fine-tune XLNet to answer multiple-choice questions about a passage: RACE's, or your own.

  python run_race.py --init_checkpoint=my_model --model_dir=race --data_dir=RACE --do_train --do_eval
  python run_race.py --init_checkpoint=my_model --model_dir=quiz \\
      --train_file=train.jsonl --eval_file=dev.jsonl
  python run_race.py --model_dir=quiz --predict_file=new.jsonl

Each option is scored on its own, and a softmax chooses among them.
"""

import xlnet
import xlnet.cli

if __name__ == "__main__":
    xlnet.cli.prepare_process()  # before TensorFlow loads

from xlnet.cli import finetuning, finetuning_flags, race_flags, run_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags
from xlnet.tasks import race


def main(flags: Flags) -> None:
    steps = finetuning_flags.steps(flags)
    run = run_flags.run_config(flags, steps)
    model = finetuning.starting_model(flags, steps)
    task = race.Task.from_pretrained(model, **finetuning_flags.task_settings(flags, steps, race.Task))
    train, dev = finetuning_flags.read_labelled(flags, steps, lambda file: race_flags.read(flags, file))
    new = race_flags.read(flags, "predict_file") if steps.predict else None

    finetuning.FineTuningScript(xlnet.Estimator(task, run), flags, steps).take_steps(train, dev, new)


COMMAND = Command(
    __doc__,
    {
        "RACE": race_flags.RACE_FLAGS,
        "Your own files": race_flags.FILE_FLAGS,
        "Head": (*race_flags.HEAD_FLAGS, finetuning_flags.ENSEMBLE),
        **finetuning_flags.shared_groups(race.Task, "max_qa_length"),
    },
    main,
    defaults={
        "train_batch_size": 8,
        "train_steps": 12_000,
        "learning_rate": 2e-5,
        **race.Task.optimizer_defaults,
    },
)

if __name__ == "__main__":
    COMMAND.run_as_script()
