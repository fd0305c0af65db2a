"""The signatures of a SavedModel that take strings."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.graph_packing import pack_long_text_in_graph
from xlnet.lazy_tensorflow import tf

DEFAULT = "serving_default"  # the signature that TensorFlow Serving takes unless another is named
Serve = Callable[[Tensors], Tensors]


class TextSignature(NamedTuple):
    ranks: Mapping[str, int]  # of each input
    serve: Serve
    is_for_one: bool = False  # `serve` takes one example, without the batch's axis


def pair_signatures(
    tokenizer: Any, from_ids: Serve, length: int, *, is_pair: bool, long_text: str = "head", limit: int = 0
) -> dict[str, TextSignature]:
    """Returns the signatures that take a text, or a pair of texts."""

    def serve(texts: Tensors) -> Tensors:
        second = texts.get("text_b", tf.fill(tf.shape(texts["text"]), ""))
        return from_ids(
            pack_long_text_in_graph(tokenizer(texts["text"]), tokenizer(second), length, long_text, limit)
        )

    pairs = TextSignature({"text": 1, "text_b": 1}, serve)
    return {DEFAULT: pairs if is_pair else TextSignature({"text": 1}, serve), "pairs": pairs}
