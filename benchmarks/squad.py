"""How much of the true answers survives doc spans and decoding, and what preparing and decoding cost.

python benchmarks/squad.py spiece.model --recover dev-v1.1.json xquad.*.json
python benchmarks/squad.py spiece.model --prepare train-v2.0.json --decode dev-v1.1.json
"""

import argparse
import os
import tempfile
import time
import tracemalloc
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import sentencepiece

from xlnet import Estimator, RunConfig, Tokenizer, XLNetConfig
from xlnet.symbols import UNK_ID
from xlnet.tasks import squad
from xlnet.tasks.setup import ModelSetup
from xlnet.tasks.squad.decoding import QuestionPrediction, decode_answers
from xlnet.tasks.squad.doc_spans import DocSpanConfig, TokenizedQuestion, tokenize_question
from xlnet.tasks.squad.metrics import official_scores, score_answer
from xlnet.tasks.squad.outputs import write_predictions
from xlnet.tasks.squad.records import RecordFolder
from xlnet.training.predict_step import PredictStep
from xlnet.training.task import InputContext

DOC_SPANS, BATCH_SIZE = DocSpanConfig(), 32


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def recover(path: str, tokenizer: Tokenizer) -> None:
    """Decodes the training targets as if a model had predicted them."""
    items = [tokenize_question(each, tokenizer, DOC_SPANS) for each in squad.read(path)]
    features = [item.feature(span) for item in items for span in item.doc_spans]
    starts, ends, odds = (
        np.array([each[name] for each in features]) for name in ("start", "end", "is_impossible")
    )
    outputs = {"start_top_index": starts[:, None], "start_top_log_probs": np.zeros((len(features), 1))}
    outputs |= {"end_top_index": ends[:, None, None], "end_top_log_probs": np.zeros((len(features), 1, 1))}
    predictions = decode_answers(items, outputs | {"cls_logits": odds}, squad.Task.max_answer_length, 1)
    scores = official_scores(predictions, threshold=0.5)
    causes = Counter(filter(None, map(cause_of_miss, items, predictions)))
    print(f"{os.path.basename(path)}: EM {scores['exact']:.2f}, F1 {scores['f1']:.2f}, misses {dict(causes)}")


def cause_of_miss(item: TokenizedQuestion, prediction: QuestionPrediction) -> str | None:
    paragraph, answers = item.paragraph, item.question.answers
    if not answers or score_answer(prediction.answer(), item.question)["exact"]:
        return None
    first, last = paragraph.tokens_of(answers[0])
    if last - first >= squad.Task.max_answer_length:
        return "too long"
    if prediction.answer() != paragraph.text_of(first, last):
        return "not whole in its best doc span"
    start = answers[0].start or 0
    edges = {first: paragraph.starts[first] < start}
    edges[last] = edges.get(last) or paragraph.ends[last] > start + len(answers[0].text)
    cut = [paragraph.ids[token] for token, is_cut in edges.items() if is_cut]
    return "inside an unknown run" if UNK_ID in cut else "inside a token" if cut else "unexplained"


def prepare(path: str, tokenizer: Tokenizer, folder: str) -> None:
    records = RecordFolder(folder, tokenizer, DOC_SPANS)
    _, ours = timed(lambda: records.write(squad.read(path, for_training=True)))
    questions = squad.read(path)
    processor = sentencepiece.SentencePieceProcessor(model_proto=tokenizer.model_bytes)
    _, floor = timed(
        lambda: [processor.Encode(text) for each in questions for text in (each.text, each.context)]
    )
    print(f"--do_prepro {ours:.2f} s, SentencePiece on one thread {floor:.2f} s: {ours / floor:.1f} times")


def memory(path: str, tokenizer: Tokenizer, folder: str) -> None:
    records = RecordFolder(folder, tokenizer, DOC_SPANS)
    tracemalloc.start()
    questions = squad.read(path, for_training=True)
    print(
        f"reading {os.path.getsize(path) / 1e6:.1f} MB: peak {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB"
    )
    for count in (len(questions) // 4, len(questions)):
        tracemalloc.start()
        tracemalloc.clear_traces()
        records.write(questions[:count])
        print(f"preparing {count:,} questions: peak {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
    tracemalloc.stop()


def decoding(path: str, tokenizer: Tokenizer, folder: str) -> None:
    questions = squad.read(path)
    config = XLNetConfig(
        n_token=tokenizer.vocab_size, n_layer=2, d_model=64, n_head=4, d_head=16, d_inner=128
    )
    task, run = squad.Task(setup=ModelSetup(config, tokenizer=tokenizer)), RunConfig()
    Estimator(task, run)  # builds the model
    batches = task.batches(task.input(questions, batch_size=BATCH_SIZE), InputContext("eval"))
    step = PredictStep(task, run, batches.batch_size)
    step(batches, "Compiling")
    outputs, forward = timed(lambda: step(batches, "Predicting"))
    predictions, decoded = timed(lambda: task.predictions(questions, outputs))
    _, written = timed(lambda: write_predictions(task, folder, questions, predictions))
    print(
        f"{batches.size:,} doc spans: forward {forward:.1f} s, decoding {decoded:.1f} s, files {written:.1f} s"
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("vocabulary")
    parser.add_argument("--recover", nargs="+", default=[], help="labelled files")
    parser.add_argument("--prepare", help="a training file, to time --do_prepro on")
    parser.add_argument("--memory", help="a training file, to trace the allocations of --do_prepro on")
    parser.add_argument("--decode", help="a labelled file, to time a small model and the decoding on")
    arguments = parser.parse_args()
    tokenizer = Tokenizer.from_file(arguments.vocabulary)
    for path in arguments.recover:
        recover(path, tokenizer)
    with tempfile.TemporaryDirectory() as folder:
        for measure, path in (
            (prepare, arguments.prepare),
            (memory, arguments.memory),
            (decoding, arguments.decode),
        ):
            if path:
                measure(path, tokenizer, folder)


if __name__ == "__main__":
    main()
