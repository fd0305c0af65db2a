"""The architecture, vocabulary and starting weights of a task's model, from a stored model and the user's word."""

import dataclasses
import logging
import os
from collections.abc import Mapping
from typing import Any, TypeAlias

from xlnet import json_files
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.data_utils.vocabulary_file import pieces_of
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.native import ModelDescription, with_reading
from xlnet.modeling.checkpoints.storage import StoredModel, open_model, read_description
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.settings import same_as, setting

log = logging.getLogger(__name__)

ModelPath: TypeAlias = str | os.PathLike[str] | StoredModel


@dataclasses.dataclass(frozen=True)
class ModelSetup:
    config: XLNetConfig
    options: XLNetOptions = dataclasses.field(default_factory=XLNetOptions)
    tokenizer: Tokenizer | None = None
    start: StoredModel | None = None  # None starts from random weights

    def __post_init__(self) -> None:
        if not (tokenizer := self.tokenizer):
            return
        if tokenizer.vocab_size > self.config.n_token:
            raise InputError(
                f"the vocabulary has {tokenizer.vocab_size:,} tokens, but the model's n_token is "
                f"{self.config.n_token:,}. Use the vocabulary that the model was trained with."
            )
        for token, index in tokenizer.added_tokens.items():
            if index >= self.config.n_token:
                raise InputError(
                    f"the added token {token!r} has the id {index:,}, but the model has {self.config.n_token:,} "
                    "embeddings. Call resize_token_embeddings in transformers and save it again, or remove the token."
                )

    def require_tokenizer(self) -> Tokenizer:
        if not self.tokenizer:
            raise InputError(
                f"no spiece.model lies beside {self.start.path if self.start else 'the model'}. "
                "Put its vocabulary there, or name it with `spiece_model_file`."
            )
        return self.tokenizer

    def stored_task(self, kind: str) -> Mapping[str, Any]:
        """Returns what the starting model says of its task, if that is of this kind."""
        task = self.start.description.task if self.start else {}
        return with_reading(task) if task.get("kind") == kind else {}

    def describe(self, task: Mapping[str, Any], step: int | None) -> ModelDescription:
        description = ModelDescription(self.config, task=task, step=step)
        if not (tokenizer := self.tokenizer):
            return description
        return dataclasses.replace(
            description, vocabulary=tokenizer.model_bytes, tokenizer=tokenizer.settings
        )


@dataclasses.dataclass(frozen=True, kw_only=True)
class ModelOverrides:
    """What a stored model may not say of itself. None takes the model's own."""

    model_config_path: str | None = setting(None, "A config file. Default: the model's own.")
    spiece_model_file: str | None = setting(None, "The vocabulary. Default: the model's own.")
    uncased: bool | None = setting(
        None, "Lower-case the text. Default: as the model or its records were made."
    )
    keep_accents: bool | None = setting(None, "Keep accents and other marks. Default: likewise.")
    parse_symbols: bool | None = setting(
        None, "Read <sep> and the like in a text as special symbols, as transformers does."
    )
    clamp_len: int | None = same_as(XLNetConfig, "clamp_len", default=None)

    def setup(self, start: StoredModel | None, options: XLNetOptions | None = None) -> ModelSetup:
        if not (config := self.config(start)):
            raise InputError(
                "name a pretrained model with `init_checkpoint`, or sizes with `model_config_path`."
            )
        tokenizer = self.tokenizer(start)
        if (
            self.spiece_model_file
            and tokenizer
            and tokenizer.vocab_size + len(tokenizer.added_tokens) < config.n_token
        ):
            log.warning(
                f"{self.spiece_model_file} has {tokenizer.vocab_size:,} tokens, and the model "
                f"{config.n_token:,} embeddings. "
                "Spare ones do no harm, but check that it is the model's vocabulary."
            )
        return ModelSetup(config, options or XLNetOptions(), tokenizer, start)

    def config(self, start: StoredModel | None) -> XLNetConfig | None:
        """Returns the architecture of the starting model or else of `model_config_path`, if there is either."""
        if not self.model_config_path:
            config = start.require_config() if start else None
        elif start and start.description.config:
            config = _checked_against(start.description.config, start.path, os.fspath(self.model_config_path))
        else:
            config = read_description(os.fspath(self.model_config_path)).config
        if config and self.clamp_len is not None:
            return dataclasses.replace(config, clamp_len=self.clamp_len)
        return config

    def tokenizer(self, start: StoredModel | None) -> Tokenizer | None:
        """Returns the tokenizer of `spiece_model_file` or else of the starting model, if there is either."""
        settings = dict(start.description.tokenizer) if start else {}
        for name in ("uncased", "keep_accents"):
            if (value := getattr(self, name)) is not None and settings.setdefault(name, value) != value:
                raise InputError(
                    f"`{name}={value}`, but the model was trained with {not value}. Leave it out."
                )
        if self.parse_symbols is not None:
            settings["parse_symbols"] = self.parse_symbols
        own = stored_tokenizer(start, **settings) if start else None
        if not self.spiece_model_file:
            return own
        stated = Tokenizer(Tokenizer.from_file(self.spiece_model_file).model_bytes, **settings)
        if start and own and pieces_of(own.model_bytes) != pieces_of(stated.model_bytes):
            raise InputError(
                f"{self.spiece_model_file} ({stated.vocab_size:,} tokens) is not the vocabulary beside "
                f"{start.path} ({own.vocab_size:,} tokens). Leave out `spiece_model_file` to use the model's own."
            )
        return stated


def opened(model: ModelPath) -> StoredModel:
    return model if isinstance(model, StoredModel) else open_model(os.path.expanduser(model))


def stored_tokenizer(stored: StoredModel, **settings: Any) -> Tokenizer | None:
    """Returns the tokenizer that lies beside a model, if one does."""
    description = stored.description
    if description.vocabulary is None:
        return None
    try:
        return Tokenizer(description.vocabulary, **{**description.tokenizer, **settings})
    except InputError as error:
        raise InputError(f"the vocabulary beside {stored.path}: {error}") from None


def check_agreement(config: XLNetConfig, source: str, stated: Mapping[str, Any], statement: str) -> None:
    for name, value in stated.items():
        if getattr(config, name) != value:
            raise InputError(
                f"{name} is {value} in {statement}, but {getattr(config, name)} for {source}. "
                "Leave it out to take the model's own."
            )


def _checked_against(config: XLNetConfig, source: str, path: str) -> XLNetConfig:
    """Returns `config` with the `clamp_len` of a config file, which must agree with it in all else."""
    from_file, named = read_description(path).config, json_files.read(path)
    stated = {name: value for name, value in vars(from_file).items() if name in named}
    # The release and transformers mean different forms by "gelu"; the model knows its own.
    if {config.ff_activation, stated.get("ff_activation")} == {"gelu", "gelu_exact"}:
        del stated["ff_activation"]
    config = dataclasses.replace(config, clamp_len=stated.pop("clamp_len", config.clamp_len))
    check_agreement(config, source, stated, path)
    return config
