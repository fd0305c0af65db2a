"""What run_pretrain.py chooses for the flags that were left out."""

import dataclasses

from xlnet import defaults
from xlnet.choices import Choices
from xlnet.cli import pretraining_flags
from xlnet.cli.flags import Flags
from xlnet.data_utils.pretraining.record_set import RecordSet
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.config import XLNetConfig
from xlnet.settings import fields_in


def choose(choices: Choices, flags: Flags, start: StoredModel | None, records: RecordSet) -> RecordSet:
    """Chooses the sizes, the recipe and the steps, and returns the records as the run is to read them."""
    if not (start or flags.preset or flags.model_config_path):
        tokens = records.example_count // len(records.directions) * records.settings.reuse_len
        choices.choose(**defaults.architecture(fields_in(XLNetConfig, choices.settings), tokens))
    config = pretraining_flags.architecture(
        flags.with_values(choices.chosen), start, records.settings.vocab_size
    )
    own = start.description.task if start else {}
    choices.choose(**{name: own[name] for name in ("mem_len", "objective", "next_sentence") if own.get(name)})
    if choices.lacks("learning_rate"):
        _choose_recipe(choices, config, records, is_trained=bool(start), knows_memory="mem_len" in own)
    one_pass = -(-records.example_count // flags.with_values(choices.chosen).train_batch_size)
    choices.choose(
        train_steps=max(one_pass, defaults.FEWEST_STEPS if start else defaults.FEWEST_PRETRAINING_STEPS)
    )
    choices.show()
    return dataclasses.replace(records, resample=choices.settings.get("resample"))


def _choose_recipe(
    choices: Choices, config: XLNetConfig, records: RecordSet, *, is_trained: bool, knows_memory: bool
) -> None:
    given = choices.settings
    is_fast = given["optimizer"] == "muon" if "optimizer" in given else defaults.suits_fast_recipe(config)
    if is_trained:
        choices.choose(learning_rate=defaults.trained_model_rate(config, given))
    if is_trained or not is_fast:
        choices.choose(**defaults.PAPER_RECIPE)
        if not knows_memory:
            choices.choose(mem_len=records.settings.seq_len * 3 // 4)
    else:
        choices.choose(**defaults.FAST_RECIPE)
