"""What a script chooses for the settings that were left out. A resumed run keeps what was chosen for it."""

import sys
import textwrap
from collections.abc import Mapping
from typing import Any

from xlnet.training.checkpoints import newest_metadata

_STANDS_FOR = {"num_train_epochs": "train_steps", "warmup_ratio": "warmup_steps"}
# A run of an Estimator or of an earlier version doesn't say which settings were chosen. It may be any of these.
_MAY_BE_CHOSEN = """
    train_steps warmup_steps learning_rate train_batch_size max_seq_length long_text
    optimizer weight_decay adam_epsilon min_lr_ratio dropout dropatt activation_dropout init_embeddings
    n_layer d_model n_head d_head d_inner ff_activation untie_r mem_len objective next_sentence resample
""".split()


class Choices:
    """`settings` are those that were `given`, and those that have been `chosen` so far.

    Attributes:
        resumed: The settings of the run that is to be resumed, or None.
    """

    def __init__(self, given: Mapping[str, Any], known: set[str], *, trains: bool) -> None:
        self.given, self.chosen = given, dict[str, Any]()
        may_resume = trains and given.get("model_dir") and not given.get("overwrite_model_dir")
        metadata = newest_metadata(given["model_dir"]) if may_resume else None
        self.resumed = metadata and metadata["settings"]
        self._is_open = True
        if metadata:
            saved, own = metadata["settings"], metadata.get("chosen")
            if own is None:
                own = {name: saved[name] for name in _MAY_BE_CHOSEN if name in known and name in saved}
            for name, value in own.items():
                name = _STANDS_FOR.get(name, name)
                self.choose(**{name: saved.get(name, value)})
            self._is_open = metadata.get("chosen") is not None

    @property
    def settings(self) -> dict[str, Any]:
        return {**self.chosen, **self.given}

    def lacks(self, name: str) -> bool:
        """Returns whether a setting is still to be chosen: neither it nor one that stands for it has a value."""
        taken = {_STANDS_FOR.get(each, each) for each in self.settings}
        return self._is_open and _STANDS_FOR.get(name, name) not in taken

    def choose(self, **values: Any) -> None:
        self.chosen |= {name: value for name, value in values.items() if self.lacks(name)}

    def show(self) -> None:
        """Prints them, in Python too, where the log is hidden by default."""
        if words := [f"{name}={value}" for name, value in self.chosen.items() if value is not None]:
            source = "As in the run that is resumed" if self.resumed else "Chosen from the data and the model"
            lines = textwrap.fill(" ".join(words), 100, initial_indent="  ", subsequent_indent="  ")
            print(f"{source}:\n{lines}", file=sys.stderr)
