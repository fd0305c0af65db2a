"""From a fine-tuning task's examples to its features, cached and batched."""

from __future__ import annotations

import dataclasses
import functools
import heapq
import itertools
import logging
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from xlnet.arrays import FixedShape
from xlnet.data_utils.finetuning import cache
from xlnet.data_utils.finetuning.cache import FeatureFiles
from xlnet.data_utils.finetuning.layout import (
    PER_OPTION,
    TEXT_SPECS,
    Feature,
    check_shapes,
    flattened,
    is_float,
)
from xlnet.data_utils.tokenizer import identity_of
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.settings import Settings, expanded, field_names, setting
from xlnet.tasks.unknown_text import check_known
from xlnet.training.task import Batches, Input, InputContext

if TYPE_CHECKING:
    from xlnet.tasks.finetuning import FineTuningTask

log = logging.getLogger(__name__)

_BUCKET_EIGHTHS = (1, 2, 3, 4)
_SHORTEST_BUCKET = 16
_ALARMING_UNKNOWN_FRACTION = 0.05
_EXAMPLES_TO_MEASURE = 100


class CutIds(list[int]):
    """Marks the token ids of an input that has lost some."""


@dataclasses.dataclass(frozen=True, kw_only=True)
class InputOptions(Settings):
    bucket_lengths: Sequence[int] = setting(
        (), "Lengths to pad to. Default: 1/8, 1/4, 3/8, 1/2 and all of the most."
    )
    output_dir: str | None = setting(None, "Where features are cached. Default: features/ in `model_dir`.")
    overwrite_data: bool = setting(False, "Make the features again even if they are cached.")
    shuffle_buffer: int = setting(2048, "Examples that are shuffled together anew in each epoch.", 1)

    def buckets(self, max_length: int, longest: int = 0) -> list[int]:
        """Returns the lengths to pad to. For an input of several segments, they go on by 2, 4, 8 and so on of those."""
        if not all(isinstance(length, int) and 0 < length <= max_length for length in self.bucket_lengths):
            stated = ",".join(map(str, self.bucket_lengths))
            raise InputError(f"`bucket_lengths={stated}` must be numbers from 1 to {max_length}.")
        usual = {8 * round(max_length * eighths / 64) for eighths in _BUCKET_EIGHTHS}
        shorter = self.bucket_lengths or [each for each in usual if _SHORTEST_BUCKET <= each < max_length]
        segments = max(-(-longest // max_length), 1)
        counts = {min(2**power, segments) for power in range((segments - 1).bit_length() + 1)}
        return sorted({*shorter, *(count * max_length for count in counts)})

    def folder(self, model_dir: str | None) -> str | None:
        return expanded(self.output_dir) or (model_dir and os.path.join(model_dir, "features"))


def is_built_in(task: FineTuningTask) -> bool:
    return task.features.__module__.startswith("xlnet.")


def has_options(task: FineTuningTask | None) -> bool:
    """Returns whether a task predicts from inputs [B, options, T]."""
    return bool(task and task.feature_specs.get("token_ids") is PER_OPTION)


def features_of(task: FineTuningTask, examples: Iterable[Any]) -> Iterator[Feature]:
    """Yields the features of all examples, checked against the task's `feature_specs`."""
    specs = TEXT_SPECS | dict(task.feature_specs)
    for example in examples:
        features = task.features(example)
        for each in features if isinstance(features, list) else [features]:
            feature = {name: value for name, value in each.items() if name != "counts"}
            if not TEXT_SPECS.keys() <= feature.keys() <= specs.keys():
                raise InputError(
                    f"`features` gave {', '.join(feature)}; it must give what `pack` does, and only `feature_specs` "
                    "besides."
                )
            if not is_built_in(task):  # ours may have options, or several segments
                check_shapes(feature, specs, task.max_seq_length)
                types = {name: float if is_float(specs[name]) else int for name in feature}
                feature = {name: np.asarray(value, types[name]).tolist() for name, value in feature.items()}
            counts = {"cut": isinstance(each["token_ids"], CutIds), "unlabelled": len(feature) < len(specs)}
            yield feature | {"counts": counts | each.get("counts", {})}


def longest_input(task: FineTuningTask, examples: Sequence[Any]) -> int:
    """Returns the most tokens in a feature, judged by the examples that have the most characters."""
    longest = heapq.nlargest(_EXAMPLES_TO_MEASURE, examples, key=lambda example: len(str(example)))
    return max(len(flattened(feature)["token_ids"]) for feature in features_of(task, longest))


def warn_of_cuts(cut: int, examples: int, place: str) -> None:
    if cut:
        log.warning(
            f"{cut:,} of the {examples:,} inputs {place} ({cut / examples:.1%}) are too long, and were cut. "
            "`max_seq_length` and the task's other lengths say where."
        )


def model_inputs(task: FineTuningTask, examples: Sequence[Any]) -> list[Feature]:
    """Returns the features for `infer`, outside a dataset."""
    inputs, cut = list[Feature](), 0
    for feature in features_of(task, examples):
        cut += feature["counts"]["cut"]
        own = {name: feature[name] for name in TEXT_SPECS}
        for name, spec in task.feature_specs.items():
            is_per_token = None in list(spec.shape)
            if name not in own and (is_per_token or not is_built_in(task)):  # our other features are labels
                shape = [len(own["token_ids"])] if is_per_token else spec.shape
                array = np.asarray(
                    feature.get(name, np.zeros(shape)), getattr(spec.dtype, "name", spec.dtype)
                )
                own[name] = list(array) if is_per_token else array.view(FixedShape)
        inputs.append(own)
    warn_of_cuts(cut, len(inputs), "of this call")
    return inputs


def write_features(
    task: FineTuningTask, examples: Sequence[Any], options: InputOptions, context: InputContext
) -> FeatureFiles:
    """Returns the examples' features in a file, which is named by all that they depend on."""
    check_known(task.tokenizer, examples, task.text_fields)

    def made() -> Iterator[Feature]:
        bar = progress_bar("Tokenizing", total=len(examples), unit="example", leave=False, iterable=examples)
        yield from features_of(task, bar)

    features: Iterable[Feature] = made()
    key: Iterable[Any]
    if is_built_in(task):
        names = sorted(field_names(task) - {"setup", *task.learned_fields})
        settings = [task.kind, identity_of(task.tokenizer), *(repr(getattr(task, name)) for name in names)]
        key = itertools.chain(settings, examples)
    else:  # a user's code may have changed
        key = features = list(features)
    folder = (context.may_write and options.folder(context.model_dir)) or _temporary_folder().name
    path = os.path.join(folder, f"{context.mode}-v{cache.FORMAT_VERSION}-{cache.digest_of(key)}.tfrecord")
    specs = TEXT_SPECS | dict(task.feature_specs)
    return cache.cached_features(
        path, features, specs, is_shuffled=context.mode == "train", overwrite=options.overwrite_data
    )


def feature_batches(
    task: FineTuningTask, source: Input, examples: Any, features: FeatureFiles, context: InputContext
) -> Batches:
    """Returns the input pipeline that reads the features."""
    from xlnet.data_utils.finetuning import batches

    stats, mode, options = features.stats, context.mode, source.options
    if stats["unlabelled"] and mode != "predict":
        raise InputError(
            f"{stats['unlabelled']:,} examples lack one of {', '.join(task.feature_specs)}, "
            "so they can only be predicted."
        )
    log.info("%s: %s", mode, task.summarize(features, mode))
    warn_of_cuts(
        stats["cut"], features.count, {"train": "to train on", "eval": "to score"}.get(mode, "to predict")
    )
    if (unknown := stats["unknown"] / max(stats["pieces"], 1)) > _ALARMING_UNKNOWN_FRACTION:
        log.warning(
            f"{unknown:.0%} of the tokens in {mode} are unknown. Is the vocabulary for this language?"
        )
    buckets = options.buckets(task.max_seq_length, stats["longest"])
    decode = functools.partial(
        features.layout.decode, buckets=buckets[-1:] if context.static_shapes else buckets
    )
    settings: dict[str, Any] = {"the data": features.fingerprint}
    if mode == "train":
        settings["shuffle_buffer"] = options.shuffle_buffer
        read = functools.partial(
            batches.training_batches, features, decode, shuffle_buffer=options.shuffle_buffer
        )
        return Batches(read, source.batch_size, features.count, examples, settings, buckets[-1])
    read = functools.partial(batches.prediction_batches, features, decode)
    batch_size = context.fitted(source.batch_size, features.count)
    return Batches(read, batch_size, features.count, examples, settings, buckets[-1])


@functools.cache
def _temporary_folder() -> tempfile.TemporaryDirectory[str]:
    """Returns a folder that lasts until the process ends."""
    return tempfile.TemporaryDirectory(prefix="xlnet-features-")
