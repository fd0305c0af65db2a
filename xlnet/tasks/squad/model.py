"""The head for extractive questions: a start, an end that depends on it, and whether there is an answer."""

from collections.abc import Mapping

from keras import ops

from xlnet.modeling import Tensor, kernels
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.heads import Head, text_inputs
from xlnet.modeling.layers import Dense, LayerNorm
from xlnet.symbols import MASKED_LOGIT, SEGMENT_A, SEGMENT_CLS, SEP_ID


class SpanHead(Head):
    """Scores the spans of `paragraph <sep> question <sep> <cls>`. An answer lies in the paragraph, or is <cls>.

    Ends are scored for C starts: the true one, if the inputs have it as `start` [B], or else the `beam` likeliest.

    Outputs:
        start_log_probs  [B, T]
        end_log_probs    [B, C, T], given each start
        no_answer_logit  [B]
    """

    def __init__(self, config: XLNetConfig, options: XLNetOptions, beam: int) -> None:
        super().__init__(name="span")
        width = config.d_model
        self.dropout_rate, self.beam = options.dropout, beam
        self.start: Dense = Dense(width, 1, options, name="start")
        self.end_hidden: Dense = Dense(2 * width, width, options, name="end_hidden")
        self.end_norm: LayerNorm = LayerNorm(width, config.layer_norm_eps, name="end_norm")
        self.end: Dense = Dense(width, 1, options, name="end")
        self.no_answer_hidden: Dense = Dense(2 * width, width, options, name="no_answer_hidden")
        self.no_answer: Dense = Dense(width, 1, options, name="no_answer", use_bias=False)
        self.built = True

    def read(self, backbone: XLNet, inputs: Mapping[str, Tensor], seed: Tensor | None) -> dict[str, Tensor]:
        hidden_states = backbone(text_inputs(inputs), seed=seed)["hidden"]
        in_paragraph, is_cls = _answer_positions(inputs)
        can_answer = in_paragraph | is_cls
        start_log_probs = _log_softmax(self.start(hidden_states), can_answer)  # [B, T]
        starts = _starts(inputs, start_log_probs, self.beam)
        end_logits = self._end_logits(hidden_states, kernels.take_positions(hidden_states, starts))

        likely_start = ops.matmul(
            ops.cast(ops.exp(start_log_probs), hidden_states.dtype)[:, None], hidden_states
        )
        at_cls = ops.matmul(ops.cast(is_cls, hidden_states.dtype)[:, None], hidden_states)
        summary = ops.concatenate([likely_start, at_cls], axis=-1)
        summary = kernels.dropout(
            ops.tanh(self.no_answer_hidden(summary)), self.dropout_rate, seed, "no answer"
        )
        return {
            "start_log_probs": start_log_probs,
            "end_log_probs": _log_softmax(end_logits, can_answer[:, None]),
            "no_answer_logit": self.no_answer(summary)[:, 0, 0],
        }

    def _end_logits(self, hidden_states: Tensor, at_starts: Tensor) -> Tensor:
        """Returns [B, C, T, 1]. The dense layer on [h_j, h_start] is a sum, so no pair needs a matmul."""
        of_end, of_start = ops.split(self.end_hidden.kernel, 2)
        from_start = kernels.linear(at_starts, of_start) + self.end_hidden.bias
        pairs = ops.tanh(kernels.linear(hidden_states, of_end)[:, None] + from_start[:, :, None])
        batch, starts, length, width = ops.shape(pairs)
        logits = self.end(self.end_norm(ops.reshape(pairs, (batch * starts, length, width))))
        return ops.reshape(logits, (batch, starts, length, 1))


class SimpleSpanHead(Head):
    """As `SpanHead`, in BERT's way: one dense layer scores starts and ends apart, and <cls> means no answer."""

    def __init__(self, config: XLNetConfig, options: XLNetOptions, beam: int) -> None:
        super().__init__(name="simple")
        width = config.d_model
        self.beam = beam
        self.span: Dense = Dense(width, 2, options, name="simple_span")
        self.built = True

    def named_layers(self) -> list[Dense]:
        return [self.span]

    def read(self, backbone: XLNet, inputs: Mapping[str, Tensor], seed: Tensor | None) -> dict[str, Tensor]:
        logits = self.span(backbone(text_inputs(inputs), seed=seed)["hidden"])
        in_paragraph, is_cls = _answer_positions(inputs)
        start, end = (_log_softmax(each, in_paragraph | is_cls) for each in ops.split(logits, 2, axis=-1))
        starts = _starts(inputs, start, self.beam)
        positions = ops.arange(ops.shape(start)[1], dtype="int32")
        is_span = in_paragraph[:, :, None] & in_paragraph[:, None] & (positions[:, None] <= positions)
        best_span = ops.max(ops.where(is_span, start[:, :, None] + end[:, None], MASKED_LOGIT), axis=(1, 2))
        return {
            "start_log_probs": start,
            "end_log_probs": ops.where(positions >= starts[..., None], end[:, None], MASKED_LOGIT),
            "no_answer_logit": ops.sum(ops.where(is_cls, start + end, 0.0), axis=1) - best_span,
        }


def _starts(inputs: Mapping[str, Tensor], log_probs: Tensor, beam: int) -> Tensor:
    return inputs["start"][:, None] if "start" in inputs else best_positions(log_probs, beam)[1]


def _answer_positions(inputs: Mapping[str, Tensor]) -> tuple[Tensor, Tensor]:
    """Returns the masks [B, T] of the paragraph and of <cls>."""
    padding_mask, segments = ops.cast(inputs["padding_mask"], "bool"), inputs["segment_ids"]
    in_paragraph = ops.equal(segments, SEGMENT_A) & ops.not_equal(inputs["token_ids"], SEP_ID)
    return padding_mask & in_paragraph, padding_mask & ops.equal(segments, SEGMENT_CLS)


def best_positions(log_probs: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Returns the `count` highest values and their positions. If there are too few, the rest lie past the end."""
    padding = [(0, 0)] * (len(log_probs.shape) - 1) + [(0, count)]
    return ops.top_k(ops.pad(log_probs, padding, constant_values=2 * MASKED_LOGIT), count)


def _log_softmax(logits: Tensor, is_allowed: Tensor) -> Tensor:
    return ops.log_softmax(ops.where(is_allowed, ops.cast(logits[..., 0], "float32"), MASKED_LOGIT))
