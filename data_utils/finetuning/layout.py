"""How a task's features lie in a record, and how records become a batch."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from xlnet.arrays import Tensors
from xlnet.errors import InputError
from xlnet.lazy import ops
from xlnet.lazy_tensorflow import tf

Feature = Mapping[str, Any]  # one input of the model with its labels: numbers, or lists of numbers


class Spec(NamedTuple):
    """A keras.KerasTensor or a tf.TensorSpec serves too."""

    shape: Sequence[int | None]
    dtype: str


PER_TOKEN, PER_OPTION, SCALAR = Spec([None], "int32"), Spec([None, None], "int32"), Spec([], "int32")
TEXT_SPECS = {"token_ids": PER_TOKEN, "segment_ids": PER_TOKEN}


@dataclasses.dataclass(frozen=True)
class Layout:
    """The features of a record. A spec of shape [None] has a value for each token, and a missing value is 0.

    With `options`, a record holds up to that many inputs to choose among, and a batch is [B, options, T].
    """

    specs: Mapping[str, Spec]
    options: int | None = None

    def parse(self, records: tf.Tensor) -> dict[str, Any]:
        specs = {**self.specs, "index": SCALAR} | ({"lengths": PER_TOKEN} if self.options else {})
        parsed = tf.io.parse_example(records, {name: _parser(spec) for name, spec in specs.items()})
        return {name: tf.cast(parsed[name], spec.dtype) for name, spec in specs.items()}

    def decode(self, records: tf.Tensor, buckets: Sequence[int]) -> Tensors:
        """Parses [B] records into a batch. Missing options are inputs that are all padding."""
        batch = self.parse(records)
        sequences = {name: batch.pop(name) for name in self._per_token}
        if not self.options:
            return batch | pad_to_bucket(sequences, buckets)
        shape = [records.shape[0], self.options]
        lengths = tf.reshape(batch.pop("lengths").to_tensor(shape=shape), [-1])
        inputs = {
            name: tf.RaggedTensor.from_row_lengths(ids.values, lengths) for name, ids in sequences.items()
        }
        return batch | {
            name: tf.reshape(ids, [*shape, -1]) for name, ids in pad_to_bucket(inputs, buckets).items()
        }

    @property
    def _per_token(self) -> list[str]:
        return [name for name, spec in self.specs.items() if None in list(spec.shape)]


def check_shapes(feature: Feature, specs: Mapping[str, Spec], max_seq_length: int) -> None:
    """Raises InputError unless what a user's `features` gave fits its `feature_specs`."""
    if (length := len(feature["token_ids"])) > max_seq_length:
        raise InputError(
            f"`features` gave {length} tokens, and `max_seq_length` is {max_seq_length}. Cut them with `pack`."
        )
    for name, value in feature.items():
        if (shape := list(np.shape(value))) != (
            wanted := [length if size is None else size for size in specs[name].shape]
        ):
            raise InputError(
                f"`features` gave {name} of shape {shape}, where `feature_specs` and the tokens make it {wanted}."
            )


def as_options(inputs: Sequence[Mapping[str, list[int]]]) -> dict[str, list[list[int]]]:
    """Returns several inputs to choose among as one feature."""
    return {name: [each[name] for each in inputs] for name in inputs[0]}


def options_as_rows(batch: Tensors) -> Tensors:
    """Returns the inputs [B, O, T] as [B * O, T]."""
    return {
        name: ops.reshape(ids, [-1, ops.shape(ids)[-1]]) for name, ids in batch.items() if len(ids.shape) == 3
    }


def flattened(feature: Feature) -> Feature:
    """Returns a feature as a record holds it, with its options, if it has any, one after another."""
    if not isinstance(feature["token_ids"][0], list):
        return feature
    nested = {name: each for name, each in feature.items() if isinstance(each, list)}
    joined = {name: list(itertools.chain(*options)) for name, options in nested.items()}
    return {**feature, **joined, "lengths": [len(option) for option in feature["token_ids"]]}


def pad_to_bucket(sequences: Mapping[str, tf.RaggedTensor], buckets: Sequence[int]) -> dict[str, tf.Tensor]:
    """Pads on the right to the smallest bucket length that holds the batch, and adds `padding_mask`.

    Positions are relative, so no result changes.
    """
    token_ids = sequences["token_ids"]
    longest = token_ids.bounding_shape(axis=1, out_type=tf.int32)
    lengths = tf.constant(buckets)
    length = buckets[0] if len(buckets) == 1 else tf.reduce_min(tf.boolean_mask(lengths, lengths >= longest))
    shape = [token_ids.shape[0], length]
    batch = {name: values.to_tensor(shape=shape) for name, values in sequences.items()}
    return batch | {"padding_mask": tf.ones_like(token_ids, tf.bool).to_tensor(shape=shape)}


def is_float(spec: Spec) -> bool:
    return "float" in str(spec.dtype)


def _parser(spec: Spec) -> Any:
    dtype = tf.float32 if is_float(spec) else tf.int64
    if None in list(spec.shape):
        return tf.io.RaggedFeature(dtype)
    return tf.io.FixedLenFeature(spec.shape, dtype, default_value=tf.zeros(spec.shape, dtype))
