"""Writes a SavedModel that holds a model's weights and forward pass, and nothing else."""

import contextlib
import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import tensorflow as tf

from xlnet.arrays import Tensors
from xlnet.errors import InputError
from xlnet.inference.keras_runner import KerasRunner
from xlnet.inference.staging import staged_export
from xlnet.modeling.checkpoints import native
from xlnet.modeling.heads import masked_mean
from xlnet.modeling.kernels import forward_only
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.inputs import has_options
from xlnet.tasks.signatures import DEFAULT, Serve, TextSignature, pair_signatures

IDS = "ids"


def write_saved_model(
    runner: KerasRunner, task: FineTuningTask | None, folder: str, *, raw_text: bool
) -> None:
    model = task.model if task else runner.backbone
    serve: Serve = (
        functools.partial(entry_of(task).serve, task) if task else functools.partial(_encode, model)
    )

    module = tf.Module()
    module.weights = [weight.value for weight in model.weights]
    shape = [None] * (3 if has_options(task) else 2)
    specs = {
        name: tf.TensorSpec(shape, tf.int32, name) for name in ("token_ids", "segment_ids", "padding_mask")
    }
    with forward_only(), _needing_ids_alone(task):
        from_ids = tf.function(lambda inputs: serve(_with_boolean_mask(inputs)), [specs], autograph=False)
        signatures = dict.fromkeys((DEFAULT, IDS), _signature(from_ids, specs))
        tokenizer = runner.tokenizer.in_graph() if raw_text else None
        if tokenizer and (from_texts := _text_signatures(tokenizer, from_ids, task, runner.max_seq_length)):
            module.tokenizer, signatures = tokenizer, signatures | from_texts

    with staged_export(folder) as partial:
        tf.saved_model.save(
            module, partial, signatures, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        description = runner.setup.describe(task.describe() if task else {}, runner.stored.step)
        native.write_description(os.path.join(partial, "assets.extra"), description)


@contextlib.contextmanager
def _needing_ids_alone(task: FineTuningTask | None) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        if not (task and error.args[0] in task.feature_specs):
            raise
        raise InputError(
            f"a SavedModel takes only what `pack` gives, and the task's `infer` reads {error}."
        ) from None


def _text_signatures(
    tokenizer: Any, from_ids: Serve, task: FineTuningTask | None, max_seq_length: int
) -> dict[str, Any]:
    def from_packed(inputs: Tensors) -> Tensors:
        inputs = {name: tf.cast(value, tf.int32) for name, value in inputs.items()}
        return from_ids(inputs) if task else {**from_ids(inputs), **inputs}

    def concrete(signature: TextSignature) -> Any:
        specs = {
            name: tf.TensorSpec([None] * rank, tf.string, name) for name, rank in signature.ranks.items()
        }
        return _signature(
            _for_batches(signature.serve, specs) if signature.is_for_one else signature.serve, specs
        )

    found = (
        entry_of(task).text_signatures(task, tokenizer, from_packed)
        if task
        else pair_signatures(tokenizer, from_packed, max_seq_length, is_pair=False)
    )
    return {name: concrete(each) for name, each in found.items()}


def _for_batches(serve: Serve, specs: Mapping[str, tf.TensorSpec]) -> Serve:
    """Serves each example in turn. Lists of several lengths are padded with zeros or empty strings."""
    one = tf.function(serve, autograph=False).get_concrete_function(
        {name: tf.TensorSpec(spec.shape[1:], tf.string) for name, spec in specs.items()}
    )
    outputs = {
        name: tf.RaggedTensorSpec([None], each.dtype, ragged_rank=0) if each.shape.rank else each.dtype
        for name, each in one.structured_outputs.items()
    }

    def serve_all(batch: Tensors) -> Tensors:
        results = tf.map_fn(one, dict(batch), fn_output_signature=outputs)
        return {
            name: each.to_tensor() if isinstance(each, tf.RaggedTensor) else each
            for name, each in results.items()
        }

    return serve_all


def _signature(serve: Serve, specs: Mapping[str, tf.TensorSpec]) -> Any:
    def serve_any(**inputs: tf.Tensor) -> Tensors:
        """An empty batch is served as one blank example, whose results are dropped."""
        count = tf.shape(next(iter(inputs.values())))[0]
        outputs = serve({name: _not_empty(values) for name, values in inputs.items()})
        return {name: values[:count] for name, values in outputs.items()}

    return tf.function(serve_any, autograph=False).get_concrete_function(**specs)


def _not_empty(values: tf.Tensor) -> tf.Tensor:
    missing = tf.cast(tf.equal(tf.shape(values), 0), tf.int32)
    return tf.pad(
        values, tf.stack([0 * missing, missing], axis=1), constant_values=tf.zeros((), values.dtype)
    )


def _with_boolean_mask(inputs: Tensors) -> Tensors:
    return {**inputs, "padding_mask": inputs["padding_mask"] > 0}


def _encode(backbone: keras.Model, inputs: Tensors) -> Tensors:
    hidden = tf.cast(backbone(inputs)["hidden"], tf.float32)
    return {"hidden": hidden, "vector": masked_mean(hidden, inputs["padding_mask"])}
