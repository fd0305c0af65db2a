"""The contract of every fine-tuning task, ours and the user's: a head on XLNet, and examples turned into features."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import logging
import operator
import os
import re
from collections.abc import Mapping, Sequence, Sized
from typing import TYPE_CHECKING, Any, ClassVar, Self

import msgspec

from xlnet.arrays import Tensor
from xlnet.data_utils.finetuning.cache import FeatureFiles
from xlnet.data_utils.finetuning.layout import Feature
from xlnet.data_utils.finetuning.packing import pack_inputs, truncate_pair
from xlnet.data_utils.io.tables import rows_of
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.lazy import keras
from xlnet.modeling.config import XLNetOptions
from xlnet.settings import Settings, check_names, field_names, fields_in, setting, type_of
from xlnet.tasks.base import XLNetTask
from xlnet.tasks.inputs import CutIds, InputOptions, feature_batches, write_features
from xlnet.tasks.setup import ModelOverrides, ModelPath, ModelSetup, opened
from xlnet.training.optimizer import Weight
from xlnet.training.task import Batches, Input, InputContext, Mode

if TYPE_CHECKING:
    from xlnet.modeling.backbone import XLNet

log = logging.getLogger(__name__)

LAYER_SETTINGS = ("lr_layer_decay_rate", "layer_decay_mode", "freeze_layers")
IMPORTED_CLASSES: dict[tuple[str, str], type[FineTuningTask]] = {}  # by module and name
_LAYER = re.compile(r"backbone/layer_(\d+)/")
_OUTSIDE_THE_RELEASES_LAYERS = re.compile("/(biases|segments)/")


@dataclasses.dataclass(frozen=True)
class Prediction:
    """What a built-in task makes of one example.

    Attributes:
        label: A class's name, a list of them, a number, several numbers by name, an answer's text or an option.
        probabilities: Those of each class, of each of the best answers or of each option.
        logits: The head's outputs. For a question about a paragraph, the odds that it has no answer.
    """

    label: Any
    probabilities: dict[str, float]
    logits: list[float]


@dataclasses.dataclass(kw_only=True, eq=False)
class FineTuningTask(XLNetTask, Settings):
    """A head on a pretrained XLNet. Make one with `from_pretrained`; docs/python.md shows a subclass.

    A subclass gives `build_head`, `features`, `feature_specs`, `loss`, `infer`, `metrics` and, if it likes,
    `predictions` and `metric_directions`. Fields that it adds as a dataclass become settings, which are frozen, and
    which its model folder remembers. Caching, length buckets, devices and resuming are inherited. Methods not named
    here, other than `pack`, `input` and `tokenizer`, may change in a later release.

    Attributes:
        model: Once an Estimator has built it, `model(batch, seed=seed)` gives the head's outputs in float32.
    """

    learned_fields: ClassVar[tuple[str, ...]] = ()  # decided by the stored model or the training data
    input_fields: ClassVar[tuple[str, ...]] = ()  # like max_seq_length, not taken over by a new run
    length_fields: ClassVar[tuple[str, ...]] = ()  # whose defaults change once max_seq_length is given
    text_fields: ClassVar[tuple[str, ...]] = ()  # two examples that agree in these are the same
    epochs_factor: ClassVar[int] = 1  # on the usual number, where that is left out

    setup: ModelSetup = dataclasses.field(repr=False)
    max_seq_length: int = setting(
        128, "Inputs are cut to this many tokens. Left out, it follows the data.", 5, 16_384, essential=True
    )
    lr_layer_decay_rate: float = setting(
        1.0, "Each layer's updates are smaller by this than the next's.", 0, 1
    )
    layer_decay_mode: str = setting(
        "gradient", "What that scales; the paper says rate.", choices=("gradient", "rate")
    )
    freeze_layers: int = setting(0, "Leave this many of the lowest layers, and the embeddings, unchanged.", 0)

    def __post_init__(self) -> None:
        super().__post_init__()
        config = self.setup.config
        if self.freeze_layers > config.n_layer:
            raise InputError(f"`freeze_layers={self.freeze_layers}`, but the model has {config.n_layer}.")
        # Without memory, same_length would hide all the text.
        self.setup = dataclasses.replace(self.setup, config=dataclasses.replace(config, same_length=False))
        self._trained_on: set[int] = set()

    def __init_subclass__(cls) -> None:
        IMPORTED_CLASSES[cls.__module__, cls.__name__] = cls

    def __setattr__(self, name: str, value: Any) -> None:
        # `frozen=True` would make every subclass say so too, and would freeze `model`.
        if name in vars(self).get("_frozen", ()):
            raise dataclasses.FrozenInstanceError(f"{name} is a setting. Give it to from_pretrained.")
        super().__setattr__(name, value)

    # What a subclass gives, beside `loss`, `infer`, `metrics` and `predictions`.

    def build_head(self) -> keras.Layer:
        """Returns the layer that takes the last hidden states [B, T, D]."""
        raise NotImplementedError("a FineTuningTask needs build_head")

    def features(self, example: Any) -> Feature | list[Feature]:
        """Returns the result of `pack` for an example, and its `feature_specs` if it is labelled.

        An example that is read in several parts gives a list of these, and has as many rows in the outputs.
        """
        raise NotImplementedError("a FineTuningTask needs features")

    @functools.cached_property
    def feature_specs(self) -> Mapping[str, Any]:
        """A `keras.KerasTensor` or `tf.TensorSpec` for each value that `features` adds to those of `pack`.

        The shape [None] means a value for each token, padded with zeros.
        """
        return {}

    def examples(self, data: Any, mode: Mode) -> Any:
        """Returns a list of what `features` takes. Raises InputError if the data lacks what `mode` needs."""
        return list(rows_of(data))

    def adapt(self, examples: Any) -> None:
        """Sets the `learned_fields` from the training examples, before the first step."""

    def summarize(self, features: FeatureFiles, mode: Mode) -> str:
        """Returns a sentence for the log. `features.stats` has the sums of the features' `counts`."""
        return f"{features.count:,} examples."

    # What it inherits.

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
        check_names(settings, setting_names(cls))
        options = XLNetOptions(**fields_in(XLNetOptions, settings))
        setup = ModelOverrides(**fields_in(ModelOverrides, settings)).setup(
            opened(model) if model else None, options
        )
        task = cls.from_setup(setup, setup.stored_task(cls.kind), **fields_in(cls, settings))
        task.tokenizer  # noqa: B018 - says so now if there is none
        return task

    @classmethod
    def from_setup(cls, setup: ModelSetup, stored: Mapping[str, Any], **settings: Any) -> Self:
        """Returns the task with these settings and, for the others, with those of a `stored` description."""
        for name, value in fields_in(cls, stored).items():
            if name not in settings and value != getattr(cls, name, dataclasses.MISSING):
                try:
                    settings[name] = msgspec.convert(value, type_of(cls, name), str_keys=True)
                except (msgspec.ValidationError, UnicodeError):
                    raise InputError(
                        f"the model's config.json has {name} {value!r}. Correct it, or give `{name}`."
                    ) from None
        task = cls(setup=setup, **settings)
        task._frozen = field_names(cls) - set(cls.learned_fields)
        return task

    @property
    def tokenizer(self) -> Tokenizer:
        return self.setup.require_tokenizer()

    @property
    def length_follows_data(self) -> bool:
        """Whether a `max_seq_length` that is left out is chosen. The release's tasks keep its lengths."""
        return type(self).max_seq_length == FineTuningTask.max_seq_length

    def pack(
        self, first: str | Sequence[int], second: str | Sequence[int] | None = None
    ) -> dict[str, list[int]]:
        """Returns `token_ids` and `segment_ids` of `A <sep> <cls>` or `A <sep> B <sep> <cls>`, cut to fit.

        Each text is a string or its token ids.
        """
        texts = [
            self.tokenizer.encode(text, enough=self.max_seq_length) if isinstance(text, str) else text
            for text in (first, second)
            if text is not None
        ]
        inputs = pack_inputs(*truncate_pair(texts, self.max_seq_length))
        is_cut = sum(map(len, texts)) + len(texts) + 1 > self.max_seq_length
        return inputs | {"token_ids": CutIds(inputs["token_ids"])} if is_cut else inputs

    def input(self, data: Any, *, batch_size: int, **options: Any) -> Input:
        """Returns `data` as an input for the Estimator. It is tokenized when it is first used.

        Args:
            data: The task's `Dataset` or, for a task of your own, a list of what `features` takes.
            batch_size: Examples in a step, over all devices.
            **options: `bucket_lengths`, `shuffle_buffer`, `output_dir` and `overwrite_data`, as the flags.
        """
        check_names(options, field_names(InputOptions))
        source = InputOptions(**options)
        source.buckets(self.max_seq_length)
        if isinstance(data, str | bytes | os.PathLike | Mapping):
            raise InputError(
                f"`input` takes a list of examples, not {data!r:.80}. A task's `read` reads a file."
            )
        if not len(data := data if isinstance(data, Sized) else list(data)):
            raise InputError("the data holds no examples.")
        return Input(data, batch_size, source)

    def batches(self, source: Input, context: InputContext, prepared: FeatureFiles | None = None) -> Batches:
        examples = self.examples(source.data, context.mode)
        if context.mode == "train":
            self.adapt(examples)
        if self.text_fields and context.mode != "predict":
            self._check_overlap(examples, context.mode)
        features = prepared or write_features(self, examples, source.options, context)
        return feature_batches(self, source, examples, features, context)

    def build_model(self, backbone: XLNet) -> keras.Model:
        from xlnet.modeling.heads import XLNetWithHead

        return XLNetWithHead(backbone, self.build_head())

    def build(self, dtype_policy: str) -> Mapping[str, Weight]:
        weights = {name: self._by_layer(name, each) for name, each in super().build(dtype_policy).items()}
        if "lm/bias" not in weights:  # that head's softmax uses the whole table
            weights["backbone/embedding"] = dataclasses.replace(
                weights["backbone/embedding"], is_lookup_table=True
            )
        return weights

    def measuring_lookups(self, probe: Tensor) -> contextlib.AbstractContextManager[None]:
        from xlnet.modeling.kernels import measuring_lookups

        return measuring_lookups(probe)

    def warm_start(self, *, for_training: bool) -> int:
        if for_training and not self.setup.start:
            log.warning("There is no `init_checkpoint`, so training starts from random weights.")
        if for_training and self.lr_layer_decay_rate != 1 and self.layer_decay_mode == "gradient":
            log.info(
                "Layer decay scales gradients, as in the 2019 release, and Adam mostly undoes that. "
                "`layer_decay_mode=rate` scales learning rates, as the paper says."
            )
        return super().warm_start(for_training=for_training)

    def identity(self) -> dict[str, Any]:
        """Returns the `kind` and, for a user's class, its name, which is looked for only among imported classes."""
        is_ours = type(self).__module__.startswith("xlnet.")
        return {"kind": self.kind} if is_ours else {"kind": self.kind, "class": type(self).__name__}

    def describe(self) -> dict[str, Any]:
        described = self.identity()
        for name in sorted(field_names(self) - {"setup", *LAYER_SETTINGS}):
            with contextlib.suppress(TypeError):  # a field that JSON can't hold isn't remembered
                described[name] = msgspec.json.decode(msgspec.json.encode(getattr(self, name)))
        return described

    def settings(self) -> dict[str, Any]:
        settings = super().settings() | {name: getattr(self, name) for name in LAYER_SETTINGS}
        settings.pop("class", None)  # it may be renamed, or written anew for another engine
        return settings

    def _by_layer(self, name: str, weight: Weight) -> Weight:
        """Returns the weight, frozen or scaled as its layer is to be (appendix A.4)."""
        if not name.startswith("backbone/"):
            return weight
        in_layer = _LAYER.match(name)
        layer = int(in_layer[1]) if in_layer else -1
        scale = self.lr_layer_decay_rate ** (self.setup.config.n_layer - 1 - layer)
        weight = dataclasses.replace(weight, frozen=weight.frozen or self.freeze_layers > max(layer, 0))
        if self.layer_decay_mode == "rate":
            return dataclasses.replace(weight, rate_scale=scale)
        if in_layer and not _OUTSIDE_THE_RELEASES_LAYERS.search(name):
            return dataclasses.replace(weight, gradient_scale=scale)
        return weight

    def _check_overlap(self, examples: Sequence[Any], mode: Mode) -> None:
        """Warns of examples that are evaluated on after they were trained on."""
        texts_of = operator.attrgetter(*self.text_fields)
        if mode == "train":
            self._trained_on = {hash(texts_of(each)) for each in examples}
        elif seen := [each for each in examples if hash(texts_of(each)) in self._trained_on]:
            log.warning(
                f"{len(seen):,} of the {len(examples):,} examples to evaluate on are in the training data too, such as "
                f"{seen[0].text!r:.60}, so the scores flatter the model. Remove them, or use "
                "`validation_split`, which keeps equal texts together."
            )


def setting_names(task_type: type[FineTuningTask]) -> set[str]:
    """Returns the keywords of a task's `from_pretrained`."""
    others = {"setup", "mem_len", "reuse_len", "bi_data", *task_type.learned_fields}
    return field_names(task_type, XLNetOptions, ModelOverrides) - others
