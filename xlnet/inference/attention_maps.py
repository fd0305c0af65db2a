"""What each head attends to in a text, and why: the three terms of its score."""

import dataclasses

import numpy as np

from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.errors import InputError
from xlnet.inference.runner import Runner, Text

MAX_TOKENS = 256  # the maps grow with its square


@dataclasses.dataclass(frozen=True)
class AttentionMaps:
    """Arrays of [layers, heads, queries, keys]. `probabilities` is the softmax of the three terms' sum.

    Softmax ignores what all of a query's keys share, so each term is given without its mean over them.
    """

    pieces: list[str]
    probabilities: np.ndarray
    content: np.ndarray
    position: np.ndarray
    segment: np.ndarray


def prepare(runner: Runner, text: Text) -> dict[str, list[int]]:
    """Returns the model's inputs for a text or pair that is short enough to plot."""
    example = pack_inputs(*map(runner.tokenizer.encode, text.parts))
    if (length := len(example["token_ids"])) > MAX_TOKENS:
        raise InputError(f"{text.place} has {length:,} tokens, and a plot may have {MAX_TOKENS}. Shorten it.")
    return example


def attention_maps(runner: Runner, example: dict[str, list[int]]) -> AttentionMaps:
    """Runs the content stream block by block, and returns each block's attention."""
    from keras import ops

    from xlnet.modeling.streams import AttentionContext

    backbone = runner.with_weights().backbone
    inputs = {name: ops.array([ids], "int32") for name, ids in example.items()}
    context = AttentionContext(inputs, backbone.config, backbone.options, backbone.compute_dtype, seed=None)
    h = backbone(inputs, depth=0)["hidden"]
    layers = []
    for block in backbone.blocks:
        kv = block.attention.keys_and_values([h], context.pos_emb)
        outputs = block.attention.attend(block.attention.queries(h), kv, context.groups[0], seed=None)
        maps = {"probabilities": np.asarray(outputs.probs)[0]}
        for name in ("content", "position", "segment"):
            term = np.asarray(ops.cast(getattr(outputs, name), "float32"))[0]
            maps[name] = term - term.mean(axis=-1, keepdims=True)
        layers.append(maps)
        h = block(h, None, context, seed=None)
    stacked = {name: np.stack([layer[name] for layer in layers]) for name in layers[0]}
    return AttentionMaps(runner.tokenizer.pieces(example["token_ids"]), **stacked)
