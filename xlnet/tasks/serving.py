"""What a task gives to an export: the signatures of a SavedModel, and its head in ONNX."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from xlnet.arrays import Tensors
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.tasks.base import XLNetTask

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer
    from xlnet.modeling.onnx.heads import Heads, Outputs

DEFAULT = "serving_default"  # the signature that TensorFlow Serving takes unless another is named

Serve = Callable[[Tensors], Tensors]


class TextSignature(NamedTuple):
    ranks: Mapping[str, int]  # of each input
    serve: Serve
    is_for_one: bool = False  # `serve` takes one example, without the batch's axis


class ServedTask(XLNetTask):
    exports_strings_unasked: ClassVar[bool] = True

    def serve(self, inputs: Tensors) -> Tensors:
        """Returns what a SavedModel gives for `token_ids`, `segment_ids` and `padding_mask`."""
        return self.infer(inputs)

    def text_signatures(self, tokenizer: GraphTokenizer, from_ids: Serve) -> dict[str, TextSignature]:
        """Returns a SavedModel's signatures that take strings. `from_ids` is `serve`."""
        return {}

    def onnx_outputs(self, heads: Heads) -> Outputs:
        """Adds the task's head to an ONNX graph, and returns the outputs of `infer`."""
        raise InputError("a task of your own has no ONNX form. Export it as a SavedModel.")


def pair_signatures(
    tokenizer: GraphTokenizer, from_ids: Serve, length: int, *, is_pair: bool
) -> dict[str, TextSignature]:
    """Returns the signatures that take a text, or a pair of texts."""
    from xlnet.data_utils.finetuning.graph_packing import pack_inputs_in_graph

    def serve(texts: Tensors) -> Tensors:
        second = texts.get("text_b", tf.fill(tf.shape(texts["text"]), ""))
        return from_ids(pack_inputs_in_graph(tokenizer(texts["text"]), tokenizer(second), length))

    pairs = TextSignature({"text": 1, "text_b": 1}, serve)
    return {DEFAULT: pairs if is_pair else TextSignature({"text": 1}, serve), "pairs": pairs}
