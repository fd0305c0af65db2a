"""The base of every fine-tuning task, ours and the user's: a head on XLNet, and examples turned into features."""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import logging
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec
import numpy as np

from xlnet.arrays import Arrays, Tensor
from xlnet.data_utils.finetuning.cache import FeatureFiles, Stats
from xlnet.data_utils.finetuning.layout import TEXT_SPECS, Feature, Layout, check_feature, is_float
from xlnet.data_utils.finetuning.packing import pack_inputs, truncate_pair
from xlnet.data_utils.io.tables import rows_of
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.lazy import keras
from xlnet.modeling.config import XLNetOptions
from xlnet.progress import progress_bar
from xlnet.settings import check_settings, fields_in, setting, type_of
from xlnet.tasks.inputs import InputOptions, feature_batches
from xlnet.tasks.layer_tuning import LayerTuning
from xlnet.tasks.overlap import Overlap
from xlnet.tasks.serving import ServedTask
from xlnet.tasks.setup import ModelOverrides, ModelPath, ModelSetup, opened
from xlnet.training.optimizer import Weight
from xlnet.training.task import Batches, Input, InputContext, Mode

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet


log = logging.getLogger(__name__)

_EXAMPLES_AT_ONCE = 1024
_ALARMING_UNKNOWN_SHARE = 0.05


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What a built-in task makes of one example.

    Attributes:
        label: A class's name, a list of them, a number, an answer's text or an option.
        probabilities: Those of each class, of each of the best answers or of each option.
        logits: The head's outputs. For a question about a paragraph, the odds that it has no answer.
    """

    label: Any
    probabilities: dict[str, float]
    logits: list[float]


@dataclasses.dataclass(kw_only=True, eq=False)
class FineTuningTask(LayerTuning, ServedTask):
    """A head on a pretrained XLNet. Make one with `from_pretrained`; docs/python.md shows a subclass.

    A subclass gives `build_head`, `features`, `feature_specs`, `loss`, `infer`, `metrics` and, if it likes,
    `predictions`. Fields that it adds as a dataclass become settings, which its model folder remembers. Caching,
    length buckets, devices and resuming are inherited. Methods not named here, other than `pack`, `input` and
    `tokenizer`, may change in a later release.

    Attributes:
        feature_specs: A `keras.KerasTensor` or `tf.TensorSpec` for each value that `features` adds to those of
            `pack`. The shape [None] means a value for each token, padded with zeros.
        model: Once an Estimator has built it, `model(batch, seed=seed)` gives the head's outputs in float32.
    """

    feature_specs: ClassVar[Mapping[str, Any]] = {}
    _found_fields: ClassVar[tuple[str, ...]] = ()  # those that the model or the data decide, and no user

    setup: ModelSetup = dataclasses.field(repr=False)
    max_seq_length: int = setting(128, "Inputs are cut to this many tokens.", 5, 16_384, essential=True)

    def __post_init__(self) -> None:
        check_settings(self)
        self._overlap = Overlap()
        config = self.setup.config
        if self.freeze_layers > config.n_layer:
            raise InputError(f"`freeze_layers={self.freeze_layers}`, but the model has {config.n_layer}.")
        # Without memory, same_length would hide all the text.
        self.setup = dataclasses.replace(self.setup, config=dataclasses.replace(config, same_length=False))

    @classmethod
    def from_pretrained(cls, model: ModelPath | None, **settings: Any) -> Self:
        """Returns the task, starting from a stored model.

        Args:
            model: A model folder, a `model_dir`, a 2019 checkpoint, or a Hugging Face folder or hub name. With
                None, `model_config_path` and `spiece_model_file` describe a model with random weights.
            **settings: The task's fields, and the scripts' flags for the model, such as `dropout`. One that is
                None or left out takes the model's own value if it was trained for this task, or else the default.
        """
        settings = {name: value for name, value in settings.items() if value is not None}
        known = cls.setting_names()
        if unknown := [name for name in settings if name not in known]:
            raise InputError(
                f"`{unknown[0]}` is no setting of this task; use one of {', '.join(sorted(known))}."
            )
        options = XLNetOptions(**fields_in(XLNetOptions, settings))
        setup = ModelOverrides(**fields_in(ModelOverrides, settings)).setup(
            opened(model) if model else None, options
        )
        task = cls.from_setup(setup, setup.stored_task(cls.kind), **fields_in(cls, settings))
        task.tokenizer  # noqa: B018 - says so now if there is none
        return task

    @classmethod
    def setting_names(cls) -> set[str]:
        fields = (
            *dataclasses.fields(cls),
            *dataclasses.fields(XLNetOptions),
            *dataclasses.fields(ModelOverrides),
        )
        return {field.name for field in fields} - {
            "setup",
            "mem_len",
            "reuse_len",
            "bi_data",
            *cls._found_fields,
        }

    @classmethod
    def from_setup(cls, setup: ModelSetup, stored: Mapping[str, Any], **settings: Any) -> Self:
        """Returns the task with these settings and, for the others, with those of a `stored` description."""
        for name, value in fields_in(cls, stored).items():
            if name not in settings:
                try:
                    settings[name] = msgspec.convert(value, type_of(cls, name))
                except (msgspec.ValidationError, UnicodeError):
                    raise InputError(
                        f"the model's config.json has {name} {value!r}. Correct it, or give `{name}`."
                    ) from None
        return cls(setup=setup, **settings)

    @classmethod
    def from_head(cls, setup: ModelSetup, stored: Mapping[str, Any], head: str, weights: Arrays) -> Self:
        """Returns the task that predicts with one head among a stored model's weights."""
        return cls.from_setup(setup, stored)

    @classmethod
    def from_description(cls, setup: ModelSetup, stored: Mapping[str, Any]) -> Self:
        """Returns the task that predicts as one head's `describe` says."""
        return cls.from_setup(setup, stored)

    @property
    def tokenizer(self) -> Tokenizer:
        if not self.setup.tokenizer:
            raise InputError(
                "no spiece.model lies beside the model; name its vocabulary with `spiece_model_file`."
            )
        return self.setup.tokenizer

    def input(
        self,
        data: Any,
        *,
        batch_size: int,
        bucket_lengths: Sequence[int] = (),
        shuffle_buffer: int = InputOptions.shuffle_buffer,
        output_dir: str | os.PathLike[str] | None = None,
        overwrite_data: bool = False,
    ) -> Input:
        """Returns `data` as an input for the Estimator. It is tokenized when it is first used.

        Args:
            data: The task's `Dataset` or, for a task of your own, a list of what `features` takes.
            batch_size: Examples in a step, over all devices.
            bucket_lengths: Each batch is padded to the smallest of these that holds it, or to `max_seq_length`.
            shuffle_buffer: Examples that are shuffled together anew in each epoch.
            output_dir: Where the features are cached. By default, in features/ in the `model_dir` of a training run.
            overwrite_data: Whether to make the features again even if they are cached.
        """
        options = InputOptions(
            bucket_lengths=tuple(bucket_lengths),
            shuffle_buffer=shuffle_buffer,
            output_dir=os.fspath(output_dir) if output_dir else None,
            overwrite_data=overwrite_data,
        )
        options.buckets(self.max_seq_length)
        if isinstance(data, str | bytes | os.PathLike | Mapping):
            raise InputError(
                f"`input` takes a list of examples, not {data!r:.80}. A task's `read` reads a file."
            )
        if not (examples := self.examples(data)):
            raise InputError("the data holds no examples.")
        return Input(examples, batch_size, options)

    # What a subclass gives, beside `loss`, `infer`, `metrics` and `predictions`.

    def build_head(self) -> keras.Layer:
        """Returns the layer that takes the last hidden states [B, T, D]."""
        raise NotImplementedError("a FineTuningTask needs build_head")

    def features(self, example: Any) -> Feature:
        """Returns the result of `pack` for an example, and its `feature_specs` if it is labelled."""
        raise NotImplementedError("a FineTuningTask needs features")

    def pack(
        self, first: str | Sequence[int], second: str | Sequence[int] | None = None
    ) -> dict[str, list[int]]:
        """Returns `token_ids` and `segment_ids` of `A <sep> <cls>` or `A <sep> B <sep> <cls>`, cut to fit.

        Each text is a string or its token ids.
        """
        texts = [
            self.tokenizer.encode(text) if isinstance(text, str) else text
            for text in (first, second)
            if text is not None
        ]
        return pack_inputs(*truncate_pair(texts, self.max_seq_length))

    # The model.

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.heads import XLNetWithHead

        return XLNetWithHead(backbone, self.build_head())

    def build(self, dtype_policy: str) -> Mapping[str, Weight]:
        weights = {
            name: self.tuned(name, each, self.setup.config.n_layer)
            for name, each in super().build(dtype_policy).items()
        }
        if "lm/bias" not in weights:  # that head's softmax uses the whole table
            weights["backbone/embedding"] = dataclasses.replace(
                weights["backbone/embedding"], is_lookup_table=True
            )
        return weights

    def measuring_lookups(self, probe: Tensor) -> contextlib.AbstractContextManager[None]:
        from xlnet.modeling.kernels import measuring_lookups

        return measuring_lookups(probe)

    def for_serving(self) -> FineTuningTask:
        """Returns a copy that can be given a model of its own, to export."""
        return copy.copy(self)

    def warm_start(self, *, for_training: bool) -> int:
        if for_training and not self.setup.start:
            log.warning("There is no `init_checkpoint`, so training starts from random weights.")
        if for_training and self.lr_layer_decay_rate != 1 and self.layer_decay_mode == "gradient":
            log.info(
                "Layer decay scales gradients, as in the 2019 release, and Adam mostly undoes that. "
                "`layer_decay_mode=rate` scales learning rates, as the paper says."
            )
        return super().warm_start(for_training=for_training)

    def describe(self) -> dict[str, Any]:
        described = {"kind": self.kind}
        for name in sorted(
            fields_in(self, vars(self)).keys() - {"setup", *fields_in(LayerTuning, vars(self))}
        ):
            with contextlib.suppress(TypeError):  # a field that JSON can't hold isn't remembered
                described[name] = msgspec.json.decode(msgspec.json.encode(getattr(self, name)))
        return described

    def settings(self) -> dict[str, Any]:
        return super().settings() | fields_in(LayerTuning, vars(self))

    # From examples to batches.

    def examples(self, data: Any) -> Any:
        """Returns the examples of what `input` was given, as `encode` and `metrics` take them."""
        return list(rows_of(data))

    def check_examples(self, examples: Any, mode: Mode) -> None:
        """Raises InputError if the examples lack what `mode` needs."""

    def layout(self, examples: Any, mode: Mode) -> Layout:
        return Layout({**TEXT_SPECS, **self.feature_specs})

    def encode(self, examples: Sequence[Any], stats: Stats) -> Iterator[Feature]:
        """Yields the features of some examples, and counts in `stats` what the log should tell."""
        specs = self.layout(examples, "train").specs
        for example in examples:
            feature = self.features(example)
            check_feature(feature, specs, self.max_seq_length)
            stats["unlabelled"] += len(feature) < len(specs)
            types = {name: float if is_float(specs[name]) else int for name in feature}
            yield {name: np.asarray(value, types[name]).tolist() for name, value in feature.items()}

    def cache_key(self, examples: Any) -> Iterable[Any]:
        """Yields JSON values for all that the features depend on. A user's code may change, so theirs is in full."""
        return self.encode(examples, Stats())

    def all_features(self, examples: Any, mode: Mode, stats: Stats) -> Iterator[Feature]:
        with progress_bar("Tokenizing", total=len(examples), unit="example", leave=False) as bar:
            for start in range(0, len(examples), _EXAMPLES_AT_ONCE):
                yield from self.encode(chunk := examples[start : start + _EXAMPLES_AT_ONCE], stats)
                bar.update(len(chunk))

    def feature_files(self, source: Input, context: InputContext) -> FeatureFiles:
        examples, mode = source.data, context.mode
        self.check_examples(examples, mode)
        return source.options.cache(context).get(
            mode,
            self.cache_key(examples),
            lambda stats: self.all_features(examples, mode, stats),
            self.layout(examples, mode).length,
        )

    def texts_of(self, example: Any) -> Hashable:
        """Returns what makes two examples the same, or None if that isn't known."""
        return None

    def buckets(self, options: InputOptions, features: FeatureFiles) -> list[int]:
        """Returns the lengths to pad to."""
        return options.buckets(self.max_seq_length)

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        """Returns a sentence on the features for the log."""
        return f"{features.count:,} examples."

    def batches(self, source: Input, context: InputContext) -> Batches:
        features, mode = self.feature_files(source, context), context.mode
        stats = features.stats
        if stats["unlabelled"] and mode != "predict":
            raise InputError(
                f"{stats['unlabelled']:,} examples lack one of {', '.join(self.feature_specs)}, "
                "so they can only be predicted."
            )
        if mode != "predict" and isinstance(source.data, list):
            note = self._overlap.note_training if mode == "train" else self._overlap.warn_of_evaluation
            note(map(self.texts_of, source.data))
        log.info("%s: %s", mode, self.summarize(features, mode))
        if stats["unknown"] > _ALARMING_UNKNOWN_SHARE * stats["pieces"]:
            share = stats["unknown"] / stats["pieces"]
            log.warning(
                f"{share:.0%} of the tokens in {mode} are unknown. Is the vocabulary for this language?"
            )
        return feature_batches(
            source, context, features, self.layout(source.data, mode), self.buckets(source.options, features)
        )
