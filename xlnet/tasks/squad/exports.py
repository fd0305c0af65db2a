"""The task in a SavedModel that takes strings, in ONNX, and in other formats' weights."""

import functools
from typing import Any

from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.graph_packing import pack_inputs_in_graph
from xlnet.lazy_tensorflow import tf
from xlnet.modeling.checkpoints.heads import StoredHead, dense_names, norm_names
from xlnet.tasks.signatures import Serve, TextSignature
from xlnet.tasks.squad.doc_spans import SPECIAL_TOKENS
from xlnet.tasks.squad.task import SIMPLE_SPAN, SquadTask

HEAD = StoredHead(
    name="span",
    kind=SquadTask.kind,
    hf_class="XLNetForQuestionAnswering",
    hf_names={
        **dense_names("span/start", "start_logits.dense"),
        **dense_names("span/end_hidden", "end_logits.dense_0"),
        **norm_names("span/end_norm", "end_logits.LayerNorm"),
        **dense_names("span/end", "end_logits.dense_1"),
        **dense_names("span/no_answer_hidden", "answer_class.dense_0"),
        **dense_names("span/no_answer", "answer_class.dense_1"),
    },
    release_names={
        "span/start/{}": "start_logits/dense/{}",
        "span/end_hidden/{}": "end_logits/dense_0/{}",
        "span/end_norm/{}": "end_logits/LayerNorm/{}",
        "span/end/{}": "end_logits/dense_1/{}",
        "span/no_answer_hidden/{}": "answer_class/dense_0/{}",
        "span/no_answer/{}": "answer_class/dense_1/{}",
    },
)
SIMPLE_HEAD = StoredHead(
    name=SIMPLE_SPAN,
    kind=SquadTask.kind,
    hf_class="XLNetForQuestionAnsweringSimple",
    hf_names=dense_names(SIMPLE_SPAN, "qa_outputs"),
    implies={"head": SIMPLE_SPAN, "abstains": False},  # as in transformers' pipeline
)


def onnx_outputs(task: SquadTask, heads: Any) -> Any:
    from xlnet.tasks.squad.onnx_head import answer_spans  # needs the onnx extra

    return answer_spans(heads, task.start_n_top, task.end_n_top, is_simple=task.head == SIMPLE_SPAN)


def text_signatures(task: SquadTask, tokenizer: Any, from_ids: Serve) -> dict[str, TextSignature]:
    serve = functools.partial(_answer, task, tokenizer, from_ids)
    return {"text": TextSignature({"question": 1, "context": 1}, serve, is_for_one=True)}


def _answer(task: SquadTask, tokenizer: Any, from_ids: Serve, inputs: Tensors) -> Tensors:
    """Returns the `answer`, its `start` and `end` in characters, and the `null_odds`.

    This is doc_spans.py and decoding.py in TensorFlow ops, for one question.
    """
    config, threshold = task.doc_spans, task.applied_threshold()
    ids, starts, ends = tokenizer.encode_with_offsets(inputs["context"])
    query = tokenizer.encode(inputs["question"])[: config.longest_query]
    size = config.max_seq_length - tf.size(query) - SPECIAL_TOKENS
    step = tf.minimum(size, config.doc_stride)
    firsts = tf.range(0, tf.maximum(tf.size(ids) - size, 0) + step, step)
    lengths = tf.minimum(size, tf.size(ids) - firsts)
    doc_spans = tf.gather(ids, tf.ragged.range(firsts, firsts + lengths))
    queries = tf.RaggedTensor.from_tensor(tf.tile(query[None], [tf.size(firsts), 1]))
    outputs = from_ids(pack_inputs_in_graph(doc_spans, queries, config.max_seq_length, is_pair=True))

    first, last = outputs["start_top_index"][..., None], outputs["end_top_index"]  # [doc spans, starts, ends]
    is_valid = (first <= last) & (last < tf.minimum(lengths[:, None, None], first + task.max_answer_length))
    first, last = firsts[:, None, None] + first + 0 * last, firsts[:, None, None] + last
    left = first[..., :1, None] - firsts  # in each doc span
    context = tf.cast(tf.minimum(left, lengths - 1 - left), tf.float64) + 0.01 * tf.cast(lengths, tf.float64)
    context = tf.where((left >= 0) & (left < lengths), context, -1)
    is_valid &= tf.equal(
        tf.argmax(context, axis=-1, output_type=tf.int32), tf.range(tf.size(firsts))[:, None, None]
    )
    start, end = (
        tf.gather(tf.pad(x, [(0, 1)]), tf.minimum(at, tf.size(ids)))
        for x, at in ((starts, first), (ends, last))
    )

    scores = outputs["start_top_log_probs"][..., None] + outputs["end_top_log_probs"]
    is_valid &= end > start
    best = tf.argmax(tf.reshape(tf.where(is_valid, scores, -float("inf")), [-1]))
    null_odds = tf.reduce_min(outputs["cls_logits"])
    has_answer = tf.cast(tf.reduce_any(is_valid) & (tf.cast(null_odds, tf.float64) <= threshold), tf.int32)
    start, end = (tf.reshape(x, [-1])[best] * has_answer for x in (start, end))
    text = tf.strings.substr(inputs["context"], start, end - start, unit="UTF8_CHAR")
    return {"answer": tf.strings.strip(text), "start": start, "end": end, "null_odds": null_odds}
