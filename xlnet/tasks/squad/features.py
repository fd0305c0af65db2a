"""Questions as features, one for each doc span, and those as batches."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from xlnet.arrays import Tensors
from xlnet.data_utils.finetuning.cache import Stats
from xlnet.data_utils.finetuning.layout import PER_TOKEN, SCALAR, Feature, Layout, Spec, pad_to_bucket
from xlnet.data_utils.tokenizer import Tokenizer, identity_of
from xlnet.lazy_tensorflow import tf
from xlnet.symbols import UNK_ID
from xlnet.tasks.squad.data import Question
from xlnet.tasks.squad.doc_spans import DocSpanConfig, TokenizedQuestion, tokenize_questions


@dataclasses.dataclass(frozen=True)
class DocSpanEncoder:
    """All that makes SQuAD's features. It needs no model, so `do_prepro` can do without one."""

    tokenizer: Tokenizer
    config: DocSpanConfig

    def key(self, questions: Sequence[Question]) -> Iterator[Any]:
        """Yields all that the features depend on."""
        return itertools.chain([identity_of(self.tokenizer), vars(self.config)], questions)

    def doc_spans(
        self, questions: Iterable[Question], stats: Stats
    ) -> Iterator[tuple[TokenizedQuestion, range]]:
        for item in tokenize_questions(questions, self.tokenizer, self.config):
            answers = item.question.answers
            stats["unanswerable"] += answers == ()
            stats["cut"] += item.is_query_cut
            stats["pieces"] += len(item.paragraph.ids)
            stats["unknown"] += int((item.paragraph.ids == UNK_ID).sum())
            if answers and answers[0].start is not None:
                stats["out_of_reach"] += not any(map(item.answer_in, item.doc_spans))
            yield from ((item, span) for span in item.doc_spans)


class DocSpanLayout(Layout):
    """The release's names. It reads the release's records too, whose padding follows <cls>."""

    def __init__(self) -> None:
        specs = dict.fromkeys(("input_ids", "segment_ids"), PER_TOKEN)
        specs |= dict.fromkeys(("cls_index", "start_positions", "end_positions"), SCALAR)
        super().__init__(specs | {"is_impossible": Spec([], "float32")})

    def length(self, feature: Feature) -> int:
        return len(feature["input_ids"])

    def model_inputs(self, feature: Feature) -> Feature:
        return {"token_ids": feature["input_ids"], "segment_ids": feature["segment_ids"]}

    def decode(self, records: tf.Tensor, buckets: Sequence[int]) -> Tensors:
        parsed = self.parse(records)

        def unpadded(name: str) -> tf.RaggedTensor:
            return tf.RaggedTensor.from_tensor(parsed[name].to_tensor(), lengths=parsed["cls_index"] + 1)

        batch = pad_to_bucket(
            {"token_ids": unpadded("input_ids"), "segment_ids": unpadded("segment_ids")}, buckets
        )
        positions = {"start": parsed["start_positions"], "end": parsed["end_positions"]}
        return batch | positions | {"is_impossible": parsed["is_impossible"], "index": parsed["index"]}
