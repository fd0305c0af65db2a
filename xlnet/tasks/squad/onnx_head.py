"""The heads of model.py, and the search for the best spans, in ONNX."""

from typing import Any

from xlnet.modeling.onnx.graph import BOOL, FLOAT, INT32, INT64, Graph, Value
from xlnet.modeling.onnx.heads import Heads, Outputs
from xlnet.symbols import MASKED_LOGIT, SEGMENT_A, SEGMENT_CLS, SEP_ID


def answer_spans(heads: Heads, starts: int, ends: int, *, is_simple: bool) -> Outputs:
    g, inputs = heads.g, heads.inputs()
    hidden, is_real = heads.backbone(inputs)[0], g.Cast(inputs.is_real, to=BOOL)
    is_cls = g.And(is_real, g.Equal(inputs.segment_ids, SEGMENT_CLS))
    is_text = g.Not(g.Equal(g.Cast(inputs.token_ids, to=INT64), SEP_ID))
    in_paragraph = g.And(g.And(is_real, is_text), g.Equal(inputs.segment_ids, SEGMENT_A))
    can_answer = g.Or(in_paragraph, is_cls)
    logits = heads.dense(hidden, "simple_span" if is_simple else "span/start")
    start = _log_softmax(g, g.Gather(logits, 0, axis=2), can_answer)
    start_log_probs, start_index = _best(g, start, starts, rank=2)
    positions, each_start = g.Range(0, g.Squeeze(g.size(hidden, 1)), 1), g.Unsqueeze(start_index, [2])
    if is_simple:
        end = _log_softmax(g, g.Gather(logits, 1, axis=2), can_answer)
        all_ends = g.Where(g.GreaterOrEqual(positions, each_start), g.Unsqueeze(end, [1]), MASKED_LOGIT)
        first = g.Unsqueeze(g.Where(in_paragraph, start, MASKED_LOGIT), [2])
        last = g.Unsqueeze(g.Where(in_paragraph, end, MASKED_LOGIT), [1])
        spans = g.Where(
            g.LessOrEqual(g.Unsqueeze(positions, [1]), positions), g.Add(first, last), MASKED_LOGIT
        )
        at_cls = g.ReduceSum(g.Where(is_cls, g.Add(start, end), 0.0), [1], keepdims=0)
        no_answer = g.Sub(at_cls, g.ReduceMax(g.Max(spans, MASKED_LOGIT), [1, 2], keepdims=0))
    else:
        kernel, width = g.weights["span/end_hidden/kernel"], heads.config.d_model
        at_starts = g.MatMul(g.Cast(g.Equal(each_start, positions), to=FLOAT), hidden)
        from_start = g.MatMul(at_starts, g.weight("span/of_start", lambda: kernel[width:]))
        from_start = g.Unsqueeze(g.Add(from_start, g.weight("span/end_hidden/bias")), [2])
        from_end = g.Unsqueeze(g.MatMul(hidden, g.weight("span/of_end", lambda: kernel[:width])), [1])
        pairs = g.norm(g.Tanh(g.Add(from_end, from_start)), "span/end_norm")
        all_ends = _log_softmax(
            g, g.Squeeze(heads.dense(pairs, "span/end"), [3]), g.Unsqueeze(can_answer, [1])
        )
        pooled = (
            g.MatMul(g.Unsqueeze(each, [1]), hidden) for each in (g.Exp(start), g.Cast(is_cls, to=FLOAT))
        )
        summary = g.Tanh(heads.dense(g.Concat(*pooled, axis=2), "span/no_answer_hidden"))
        no_answer = g.Reshape(g.MatMul(summary, g.weight("span/no_answer/kernel")), [-1])
    end_log_probs, end_index = _best(g, all_ends, ends, rank=3)
    return {
        "start_top_log_probs": (start_log_probs, ["batch", starts]),
        "start_top_index": (g.Cast(start_index, to=INT32), ["batch", starts]),
        "end_top_log_probs": (end_log_probs, ["batch", starts, ends]),
        "end_top_index": (g.Cast(end_index, to=INT32), ["batch", starts, ends]),
        "cls_logits": (no_answer, ["batch"]),
    }


def _log_softmax(g: Graph, logits: Value, is_allowed: Value) -> Value:
    return g.LogSoftmax(g.Where(is_allowed, logits, MASKED_LOGIT), axis=-1)


def _best(g: Graph, log_probs: Value, count: int, rank: int) -> Any:
    return g.TopK(g.Pad(log_probs, [0] * (2 * rank - 1) + [count], 2 * MASKED_LOGIT), [count], outputs=2)
