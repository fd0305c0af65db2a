"""Checks `xlnet convert --to=huggingface` against transformers 4 or 5, on strings and tiny random models.

    make .peers/torch && .venv/bin/python benchmarks/check_transformers.py

Each model must load there with no weight missing or left over. AutoTokenizer must give our ids, and the model and
its pipeline our outputs. What transformers then saves must give the same outputs here. PyTorch runs in a process of
its own.
"""

import argparse
import json
import logging
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 1e-5
LENGTH = 65  # odd, so that a pair's room is even, and both programs share it out alike

SHORT = [
    "In 1999, he paid 1,250 for 3, or 386, of them.",
    "Tôi bán bạn bàn, ban. Café naïve Zoë",
    "Zoe\u0308 at the cafe\u0301, ΟΔΟΣ, किताब, がっこう",
    "She said ``it's Ann's''  and\tleft (Oslo).",
    "A 😀 and <sep> or <unk> is ﬁne.<eop>More",
]
LONG = [" ".join(SHORT * 3), "The model reads the text. " * 20]
PAIRS = [(SHORT[0], "Who paid?"), ("Who is it?", SHORT[1])]
LONG_PAIRS = [(LONG[0], SHORT[0][:9]), ("Why?", LONG[1]), (LONG[0], LONG[1]), (LONG[1], LONG[0])]
QUESTIONS = [("In 1999, Zoë paid 1,250 in Oslo.", "Who paid?"), ("The café is shut.", "What is shut?")]

CLASSES = {"kind": "classification", "head": "classification_mail", "labels": ["ham", "spam", "news"]}
CLASSES |= {"problem": "classes", "summary_type": "last", "use_summ_proj": True}
NUMBER = CLASSES | {"head": "regression_score", "problem": "regression", "labels": [], "use_summ_proj": False}
SPANS = {"kind": "squad", "abstains": False, "max_query_length": 16, "doc_stride": 16}
ODD = {"untie_r": False, "ff_activation": "relu", "clamp_len": 3, "layer_norm_eps": 0.01}
# A name, and the model's task, its inputs, and what isn't usual in its config and its tokenizer.
CASES: dict[str, tuple[dict[str, Any], list[Any], dict[str, Any], dict[str, Any]]] = {
    "classifier": (CLASSES, SHORT + LONG, {}, {}),
    "pairs": (CLASSES | {"is_pair": True}, PAIRS + LONG_PAIRS, {}, {}),
    "through the memory": (CLASSES | {"long_text": "memory"}, SHORT, {}, {}),
    "tail, first summary": (CLASSES | {"long_text": "tail", "summary_type": "first"}, SHORT + LONG, {}, {}),
    "mean summary": (CLASSES | {"summary_type": "mean"}, SHORT, {}, {}),
    "uncased, no accents, odd config": (CLASSES, SHORT + LONG, ODD, {"uncased": True, "keep_accents": False}),
    "added tokens, symbols": (CLASSES, SHORT, {}, {"added_tokens": {"Oslo": 602}, "parse_symbols": True}),
    "regression": (NUMBER, SHORT, {"ff_activation": "gelu_exact"}, {}),
    "tagger": ({"kind": "tagging", "labels": ["O", "B-X", "I-X"]}, SHORT[:4], {}, {}),
    "questions": (SPANS, QUESTIONS, {"layer_norm_eps": 0.01}, {}),
    "questions, simple head": (SPANS | {"head": "simple_span"}, QUESTIONS, {}, {}),
    "multiple choice": ({"kind": "race", "summary_type": "last", "use_summ_proj": True}, PAIRS, {}, {}),
    "language model": ({"kind": "pretraining"}, SHORT[:4], {}, {}),
}


def vocabulary() -> bytes:
    """It has accents, and pieces such as "1999," which the release cuts in two."""
    from xlnet.data_utils.vocabulary import VocabularyConfig, train_vocabulary

    lines = (ROOT / "docs/architecture.md").read_text().splitlines()
    lines += [
        text.replace("😀", "").replace("<", "") for text in SHORT + [text.lower() for text in SHORT]
    ] * 20
    lines += [f"{number}, {number}6, {number}99," for number in range(300)]
    return train_vocabulary(lines, VocabularyConfig(vocab_size=600))


def write_ours(folder: Path, name: str, pieces: bytes) -> None:
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.checkpoints.native import ModelDescription, write_model
    from xlnet.modeling.checkpoints.storage import StoredModel
    from xlnet.modeling.config import XLNetConfig
    from xlnet.modeling.language_model import PermutationLanguageModel
    from xlnet.modeling.weights import weight_arrays
    from xlnet.tasks.setup import ModelOverrides
    from xlnet.tasks.stored import task_of_head

    task, _, changes, settings = CASES[name]
    config = XLNetConfig(n_token=604, n_layer=2, d_model=16, n_head=2, d_head=8, d_inner=24, **changes)
    task = task if task["kind"] == "pretraining" else task | {"max_seq_length": LENGTH}
    description = ModelDescription(config, pieces, {"uncased": False, "keep_accents": True} | settings, task)
    fine_tuned = task_of_head(ModelOverrides().setup(StoredModel(name, description, dict)), None)
    model = (fine_tuned.build_model if fine_tuned else PermutationLanguageModel)(XLNet(config))
    # Biases and norms too must differ from their defaults, or a wrong name wouldn't show.
    random = np.random.default_rng(1)
    weights = {key: each + random.normal(0, 0.2, each.shape) for key, each in weight_arrays(model).items()}
    write_model(str(folder), description, weights)


def our_results(folder: Path, kind: str, inputs: list[Any]) -> dict[str, Any]:
    """Returns what users get here, in the terms of `their_results`."""
    import xlnet
    from xlnet.tasks.inputs import model_inputs

    model = xlnet.load(folder)
    if kind == "pretraining":
        ids = [[*model.tokenizer.encode(text), 4, 3] for text in inputs]
        last = [model.score(text).piece_log_probs[-1] for text in inputs]
        return {"ids": ids, "model": last}
    if kind == "race":
        inputs = [{"passage": first, "question": "", "options": [second, second]} for first, second in inputs]
    if kind == "squad":
        inputs = [{"context": context, "question": question} for context, question in inputs]
    task, predictions = model._task, model.predict(inputs)
    examples = task.examples(inputs, "predict")
    ids = [each["token_ids"] for each in model_inputs(task, examples)]
    if kind == "race":
        return {"ids": [each[0] for each in ids], "model": [each.logits[0] for each in predictions]}
    if kind == "tagging":
        return {"ids": ids, "pipeline": [value for each in predictions for value in each.probabilities]}
    if kind == "squad":
        outputs = model._outputs(examples)
        return {
            "ids": ids,
            "model": np.exp(
                [outputs["start_top_log_probs"][:, 0], outputs["end_top_log_probs"][:, 0, 0]]
            ).T.tolist(),
        }
    logits = [each.logits for each in predictions]
    return {"ids": ids, "model": logits, "pipeline": logits}


def their_results(model: Any, tokenizer: Any, kind: str, inputs: list[Any]) -> dict[str, Any]:
    import torch
    import transformers

    texts = [each if isinstance(each, tuple) else (each,) for each in inputs]
    encoded = [tokenizer(*each, truncation=True, return_tensors="pt") for each in texts]
    results = {"ids": [each["input_ids"][0].tolist() for each in encoded]}
    if kind == "pretraining":
        return results | {"model": [_last_log_prob(model, each["input_ids"][:, :-2]) for each in encoded]}
    if kind == "race":
        options = ({key: value[None] for key, value in each.items()} for each in encoded)
        return results | {"model": [model(**each).logits.item() for each in options]}
    if kind == "squad":
        if "Simple" in type(model).__name__ and transformers.__version__ < "5":  # which has no such pipeline
            # It also looks for answers in the question, as a random model's may be, so take what it gives the model.
            ask = transformers.pipeline("question-answering", model, tokenizer=tokenizer)
            asked = (ask.create_sample(question=question, context=context) for context, question in inputs)
            features = [next(ask.preprocess(each)) for each in asked]
            for each, feature in zip(encoded, features, strict=True):
                each.data = {key: feature[key] for key in tokenizer.model_input_names}
            results["ids"] = [each["input_ids"][0].tolist() for each in encoded]
        return results | {"model": [_best_span(model, each) for each in encoded]}
    if kind == "tagging":
        tag = transformers.pipeline("token-classification", model, tokenizer=tokenizer, ignore_labels=[])
        tokens = [token for found in tag(inputs, batch_size=2) for token in found]
        is_first = [piece.startswith("▁") for each in encoded for piece in each.tokens()[:-2]]
        return results | {
            "pipeline": [
                float(token["score"]) for token, first in zip(tokens, is_first, strict=True) if first
            ]
        }
    classify = transformers.pipeline("text-classification", model, tokenizer=tokenizer, top_k=None)
    named = [
        dict(zip(("text", "text_pair"), each, strict=True)) if len(each) > 1 else each[0] for each in texts
    ]
    found = classify(
        named, truncation=True, function_to_apply="none", batch_size=3 if tokenizer.pad_token else 1
    )
    order = [*model.config.id2label.values()]
    return results | {
        "model": torch.cat([model(**each).logits for each in encoded]).tolist(),
        "pipeline": [
            [x["score"] for x in sorted(each, key=lambda x: order.index(x["label"]))] for each in found
        ],
    }


def _last_log_prob(model: Any, ids: Any) -> float:
    """Returns that of the last token, where each token sees those before it."""
    import torch

    length = ids.shape[1]
    hidden = torch.ones(1, length, length).triu()
    logits = model(ids, perm_mask=hidden, target_mapping=torch.eye(length)[None, -1:], use_mems=False).logits
    return logits[0, 0].log_softmax(-1)[ids[0, -1]].item()


def _best_span(model: Any, encoded: Any) -> list[float]:
    """Returns the probabilities of the best start, and of its best end. They lie in the paragraph or at <cls>."""
    import torch

    is_excluded = torch.tensor([[index != 0 for index in encoded.sequence_ids()[:-1]] + [False]])
    if "Simple" in type(model).__name__:
        outputs = model(**encoded)
        return [
            outputs[key].masked_fill(is_excluded, -1e30).softmax(-1).max().item()
            for key in ("start_logits", "end_logits")
        ]
    outputs = model(**encoded, p_mask=is_excluded.float())  # its "log_probs" are probabilities
    return [outputs.start_top_log_probs[0, 0].item(), outputs.end_top_log_probs[0, 0].item()]


def run_peer(work: Path) -> None:
    import torch
    import transformers

    torch.set_grad_enabled(False)
    transformers.logging.disable_progress_bar()
    transformers.logging.set_verbosity_error()
    print("transformers", transformers.__version__, flush=True)
    for folder in work.glob("*/converted"):
        task, inputs, *_ = CASES[folder.parent.name]
        (their_class,) = transformers.AutoConfig.from_pretrained(folder).architectures
        model, report = getattr(transformers, their_class).from_pretrained(folder, output_loading_info=True)
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
        results = their_results(model.eval(), tokenizer, task["kind"], inputs)
        results["faults"] = [str(fault) for kind in report.values() for fault in kind]
        (folder.parent / "results.json").write_text(json.dumps(results))
        model.save_pretrained(folder.parent / "saved")
        tokenizer.save_pretrained(folder.parent / "saved")


def gap_between(ours: dict[str, Any], theirs: dict[str, Any]) -> float:
    pairs = [(np.ravel(ours[key]), np.ravel(theirs[key])) for key in ours.keys() - {"ids"}]
    return max(np.abs(a - b).max() if len(a) == len(b) else np.inf for a, b in pairs)


def run_ours(arguments: argparse.Namespace, work: Path) -> bool:
    from xlnet.data_utils.vocabulary_file import pieces_of
    from xlnet.modeling.checkpoints.conversion import convert
    from xlnet.modeling.checkpoints.storage import open_model

    logging.getLogger("xlnet").setLevel(logging.ERROR)
    pieces, names = vocabulary(), arguments.case or CASES
    for name in names:
        write_ours(work / name / "ours", name, pieces)
        convert(open_model(str(work / name / "ours")), str(work / name / "converted"), "huggingface")
        settings = json.loads((path := work / name / "converted/tokenizer_config.json").read_text())
        path.write_text(
            json.dumps({key: value for key, value in settings.items() if key != arguments.without})
        )
    subprocess.run(
        [arguments.peer, __file__, f"--as_peer={work}"], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )
    passed = True
    for name in names:
        task, inputs, *_ = CASES[name]
        ours, back = (our_results(work / name / step, task["kind"], inputs) for step in ("ours", "saved"))
        theirs = json.loads((work / name / "results.json").read_text())
        same_ids = ours["ids"] == theirs["ids"] == back["ids"]
        same_ids &= pieces_of(open_model(str(work / name / "saved")).description.vocabulary) == pieces_of(
            pieces
        )
        gaps = gap_between(ours, theirs), gap_between(ours, back)
        print(
            f"{name:<33}missing or left over: {theirs['faults'] or 'none'}   same ids: {same_ids}   "
            f"gap: {gaps[0]:.1e}   read back: {gaps[1]:.1e}"
        )
        passed &= not theirs["faults"] and same_ids and max(gaps) <= TOLERANCE
    return passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peer", type=Path, default=ROOT / ".peers/torch/bin/python", help="Has transformers."
    )
    parser.add_argument("--case", action="append", choices=CASES, help="Check only this model.")
    parser.add_argument(
        "--without", help="Take this key out of tokenizer_config.json, to see the check fail."
    )
    parser.add_argument("--as_peer", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.as_peer:
        run_peer(given.as_peer)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(0 if run_ours(given, Path(scratch)) else "FAILED")
