"""`xlnet.convert`, which `xlnet convert` is too."""

import dataclasses
import logging
import os
from typing import Any

from xlnet.modeling.checkpoints import conversion
from xlnet.modeling.checkpoints.storage import read_model
from xlnet.settings import as_path, check_choice, check_names, field_names
from xlnet.tasks.setup import ModelOverrides

log = logging.getLogger(__name__)


def convert(
    model: str | os.PathLike[str],
    output: str | os.PathLike[str],
    to: str = "xlnet",
    *,
    head: str | None = None,
    summary_type: str | None = None,
    inexact: bool = False,
    **overrides: Any,
) -> None:
    """Writes a model, with its heads and vocabulary, in another format. A failure leaves the folder as it was.

    Args:
        model: The model, in any form that `xlnet.load` takes.
        output: The folder, which may not hold a model yet.
        to: "xlnet", "release", "huggingface" or, after a run with LoRA, "peft".
        head: Which of several heads is the model's task. The release's checkpoints don't say.
        summary_type: The summary that it was trained with, where the model doesn't say.
        inexact: Whether to write a model that the format's own program would compute otherwise.
        **overrides: The command's other flags, such as `spiece_model_file`.
    """
    check_choice("to", to, tuple(conversion.WRITERS))
    check_names(overrides, field_names(ModelOverrides))
    conversion.check_output(output := as_path(output, "output"))  # before a download
    stored = read_model(model)
    setup = ModelOverrides(**overrides).setup(stored)
    if not (tokenizer := setup.tokenizer):
        log.warning("%s comes without a vocabulary; `spiece_model_file` adds it.", model)
    own = {name: True for name in ("uncased", "keep_accents") if getattr(tokenizer, name, False)}
    given = {
        name: bool(value)
        for name in ("uncased", "keep_accents", "parse_symbols")
        if (value := overrides.get(name)) is not None
    }
    description = dataclasses.replace(
        stored.description,
        config=setup.config,
        vocabulary=tokenizer.model_bytes if tokenizer else None,
        tokenizer={**stored.description.tokenizer, **own, **given},
    )
    stored = dataclasses.replace(stored, description=description)
    conversion.convert(stored, output, to, head=head, summary_type=summary_type, inexact=inexact)
