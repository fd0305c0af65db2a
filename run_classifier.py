"""Fine-tune XLNet to classify texts or pairs of texts, or to give them a number.

  python run_classifier.py --init_checkpoint=my_model --model_dir=my_classifier \\
      --train_file=train.csv --eval_file=dev.csv
  python run_classifier.py --model_dir=my_classifier --predict_file=new.txt
  python run_classifier.py --init_checkpoint=my_model --model_dir=sst --do_train --do_eval \\
      --task_name=sst-2 --data_dir=glue_data/SST-2
"""

import xlnet
import xlnet.cli

if __name__ == "__main__":
    xlnet.cli.prepare_process()  # before TensorFlow loads

from xlnet.cli import classifier_flags, finetuning, finetuning_flags, run_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags
from xlnet.one_call import CLASSIFIER_DEFAULTS
from xlnet.tasks import classification


def main(flags: Flags) -> None:
    steps = finetuning_flags.steps(flags)
    run = run_flags.run_config(flags, steps)
    model = finetuning.starting_model(flags, steps)
    is_split = flags.validation_split is not None
    train, dev = finetuning_flags.read_labelled(
        flags, steps._replace(evaluate=is_split), lambda file: classifier_flags.read(flags, file)
    )
    task = classification.Task.from_pretrained(
        model, **classifier_flags.task_settings(flags, steps, model, train)
    )
    if steps.evaluate and not is_split:  # a trained model says which labels and columns to expect
        dev = classifier_flags.read(flags, "eval_file", like=train or task)
    new = classifier_flags.read(flags, "predict_file", like=train or task) if steps.predict else None

    finetuning.FineTuningScript(xlnet.Estimator(task, run), flags, steps).take_steps(train, dev, new)


COMMAND = Command(
    __doc__,
    {
        "Your own files": classifier_flags.FILE_FLAGS,
        "The paper's tasks": classifier_flags.TASK_FLAGS,
        "GLUE as in appendix A.3": (*classifier_flags.GLUE_FLAGS, finetuning_flags.ENSEMBLE),
        "Head": classifier_flags.HEAD_FLAGS,
        **finetuning_flags.shared_groups(classification.Task, "long_text", "max_text_length"),
    },
    main,
    defaults={
        **CLASSIFIER_DEFAULTS,
        "predict_batch_size": 128,
        **classification.Task.optimizer_defaults,
    },
)

if __name__ == "__main__":
    COMMAND.run_as_script()
