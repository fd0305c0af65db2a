"""The task in a SavedModel that takes strings, in ONNX, and in other formats' weights."""

import functools
from typing import Any

from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.graph_packing import pack_inputs_in_graph
from xlnet.lazy_tensorflow import tf
from xlnet.modeling.checkpoints.heads import StoredHead, pooled_names
from xlnet.symbols import MASKED_LOGIT
from xlnet.tasks.race.data import BLANK
from xlnet.tasks.race.task import RaceTask
from xlnet.tasks.signatures import Serve, TextSignature

HEAD = StoredHead(
    name="choice",
    kind=RaceTask.kind,
    hf_class="XLNetForMultipleChoice",
    hf_names=pooled_names("choice"),
    release_names={"choice/{}": "logits/dense/{}"},
    is_pooled=True,
)


def onnx_outputs(task: RaceTask, heads: Any) -> Any:
    g, inputs = heads.g, heads.inputs("options")
    shape = g.Concat([-1], g.size(inputs.token_ids, 2), axis=0)
    summary = heads.summary(inputs._make(g.Reshape(x, shape) for x in inputs), task.summary_type)[0]
    logits = g.Reshape(heads.logits(summary, "choice"), g.Shape(inputs.token_ids, end=2))
    is_option = g.Greater(g.ReduceMax(inputs.is_real, [2], keepdims=0), 0.0)
    return {"logits": (g.Where(is_option, logits, MASKED_LOGIT), ["batch", "options"])}


def text_signatures(task: RaceTask, tokenizer: Any, from_ids: Serve) -> dict[str, TextSignature]:
    serve = functools.partial(_choose, task, tokenizer, from_ids)
    return {"text": TextSignature({"passage": 1, "question": 1, "options": 2}, serve, is_for_one=True)}


def _choose(task: RaceTask, tokenizer: Any, from_ids: Serve, inputs: Tensors) -> Tensors:
    """Returns the chosen option as `label`, `probabilities` and `logits`. An empty option only fills the row."""
    options, room = inputs["options"], task.max_seq_length - 3
    parts = tf.strings.split(tf.strings.regex_replace(inputs["question"], f"{BLANK}+", BLANK), BLANK)
    up_to_last_blank = tf.strings.reduce_join(parts[:-1] + options[:, None], axis=1)
    filled = up_to_last_blank + tf.strings.reduce_join(parts[-1:])
    completions = tokenizer(tf.where(tf.size(parts) > 1, filled, inputs["question"] + " " + options))
    completions = completions[:, -min(task.max_qa_length, room) :]
    passage = tokenizer.encode(inputs["passage"])
    lengths = tf.minimum(tf.size(passage, tf.int64), room - completions.row_lengths())
    passages = tf.gather(passage, tf.ragged.range(lengths))
    packed = pack_inputs_in_graph(passages, completions, task.max_seq_length, is_pair=True)
    packed["padding_mask"] &= tf.not_equal(options, "")[:, None]
    logits = from_ids({name: x[None] for name, x in packed.items()})["logits"][0]
    return {"logits": logits, "probabilities": tf.nn.softmax(logits), "label": options[tf.argmax(logits)]}
