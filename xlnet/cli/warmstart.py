"""Make an XLNet of an encoder that exists, such as XLM-R, for the languages of a corpus.

  xlnet warmstart --teacher=hf://FacebookAI/xlm-roberta-base --input_glob='corpus/*.txt' --model_dir=my_model

It prints the held-out distance from the teacher, and the loss of the language model.
"""

from xlnet.cli import shared_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flags, flags_of
from xlnet.cli.prepare import CORPUS_FLAGS
from xlnet.warm_starting import WarmStartConfig, run_warm_start


def main(flags: Flags) -> None:
    run_warm_start(flags.given(*flags.values), show=print)


COMMAND = Command(
    __doc__,
    {
        "Model": (
            *flags_of(WarmStartConfig, "teacher", required=True),
            *flags_of(WarmStartConfig, "vocab_size", "dropout", "recompute"),
        ),
        "Corpus": (*CORPUS_FLAGS, *flags_of(WarmStartConfig, "sample_characters")),
        "Training": (
            *flags_of(WarmStartConfig, "train_batch_size"),
            *(flag for flag in shared_flags.TRAINING_FLAGS if flag.name != "train_batch_size"),
        ),
        "Optimizer": shared_flags.OPTIMIZER_FLAGS,
        "Devices": [
            flag for flag in shared_flags.DEVICE_FLAGS if flag.name not in ("use_bfloat16", "tpu_job_name")
        ],
    },
    main,
)
