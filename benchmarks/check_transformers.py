"""Checks `xlnet convert --to=huggingface` against transformers itself, on tiny random models.

    make .peers/torch && .venv/bin/python benchmarks/check_transformers.py

Each model must load there with no weight missing or left over, and give our outputs. What transformers
then saves must load here with the same weights. PyTorch runs in a process of its own.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

ROOT = Path(__file__).resolve().parents[1]
TOLERANCE = 1e-5
ROWS, LENGTH = 4, 10
BEAMS = ("start_top_log_probs", "end_top_log_probs")

INPUTS = {
    "token_ids": np.random.default_rng(0).integers(9, 40, (ROWS, LENGTH)),
    "segment_ids": np.tile(np.arange(LENGTH) // 4, (ROWS, 1)),
    "padding_mask": np.arange(LENGTH) >= np.arange(ROWS)[:, None],
}


def our_models() -> Iterator[tuple[str, Any, dict[str, Any], np.ndarray]]:
    """A name, a model, its task and its logits."""
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.config import SummaryConfig, XLNetConfig
    from xlnet.modeling.heads import SummaryHead, XLNetWithHead
    from xlnet.modeling.language_model import PermutationLanguageModel
    from xlnet.modeling.layers import Dense

    def backbone(**changes: Any) -> XLNet:
        return XLNet(
            XLNetConfig(n_token=40, n_layer=2, d_model=16, n_head=2, d_head=8, d_inner=24, **changes)
        )

    def shaken(model: Any) -> Any:
        """Biases and norms too must differ from their defaults, or a wrong name wouldn't show."""
        random = np.random.default_rng(1)
        for weight in model.weights:
            weight.assign(weight.numpy() + random.normal(0, 0.2, weight.shape))
        return model

    model = shaken(PermutationLanguageModel(backbone()))
    last = {
        "positions": np.full((ROWS, 1), LENGTH - 1),
        "order": np.tile(np.arange(LENGTH) == LENGTH - 1, (ROWS, 1)),
    }
    yield "language model", model, {"kind": "pretraining"}, model(INPUTS | last)["logits"]

    classes = {"kind": "classification", "head": "classification_mail", "labels": ["ham", "spam", "news"]}
    score = {"kind": "classification", "head": "regression_score", "problem": "regression"}
    for name, task, changes in [
        ("classifier", classes, {}),
        (
            "classifier, tied, relu, clamped",
            classes,
            {"untie_r": False, "ff_activation": "relu", "clamp_len": 3},
        ),
        ("regression, no projection", score | {"use_summ_proj": False}, {"ff_activation": "gelu_exact"}),
        ("multiple choice", {"kind": "race"}, {}),
    ]:
        summary = SummaryConfig("last", task.get("use_summ_proj", True))
        outputs, head = len(task.get("labels", "1")), task.get("head", "choice")
        network = backbone(**changes)
        model = shaken(
            XLNetWithHead(network, SummaryHead(network.config, network.options, summary, {head: outputs}))
        )
        yield name, model, task | vars(summary), model(INPUTS)

    network = backbone()
    model = shaken(XLNetWithHead(network, Dense(network.config.d_model, 3, network.options, name="tags")))
    yield "tagger", model, {"kind": "tagging", "labels": ["O", "B-X", "I-X"]}, model(INPUTS)


def run_ours(peer: Path, work: Path) -> bool:
    from xlnet import main
    from xlnet.modeling.checkpoints.native import ModelDescription, write_model
    from xlnet.modeling.checkpoints.storage import open_model
    from xlnet.modeling.weights import weight_arrays

    expected = {}
    for name, model, task, logits in our_models():
        write_model(
            f"{work}/{name}/ours", ModelDescription(model.backbone.config, task=task), weight_arrays(model)
        )
        expected[name] = {"logits": np.asarray(logits)}
    # The release's own SQuAD model, with the outputs that it recorded.
    squad = ROOT / "tests/reference/model/squad"
    main.run(["convert", f"--input={squad}", f"--output={work}/question answering/ours"])
    recorded = np.load(squad / "arrays.npz")
    np.savez(work / "questions.npz", **recorded)
    # transformers' "log_probs" are probabilities. Its beam is laid out otherwise, so take each row's best.
    best = {key: np.exp(recorded[f"out/{key}"][:, 0]) for key in BEAMS}
    expected["question answering"] = best | {"cls_logits": recorded["out/cls_logits"]}
    for name in expected:
        main.run(
            [
                "convert",
                f"--input={work / name}/ours",
                f"--output={work / name}/converted",
                "--to=huggingface",
            ]
        )
    subprocess.run(
        [peer, __file__, f"--as_peer={work}"], check=True, env=os.environ | {"HF_HUB_OFFLINE": "1"}
    )

    passed = True
    for name, outputs in expected.items():
        theirs, faults = (
            np.load(work / name / "outputs.npz"),
            json.loads((work / name / "faults.json").read_text()),
        )
        gap = max(np.abs(theirs[key].ravel() - value.ravel()).max() for key, value in outputs.items())
        sent, back = (open_model(f"{work / name}/{step}").read_weights() for step in ("converted", "saved"))
        is_same = _values(sent) == _values(back)
        print(f"{name:<34}missing or left over: {faults or 'none'}   gap: {gap:.1e}   read back: {is_same}")
        passed &= not faults and gap <= TOLERANCE and is_same
    return passed


def _values(weights: dict[str, np.ndarray]) -> set[tuple[str, bytes]]:
    """Without the scopes, since a head is renamed and tied biases come back as copies."""
    return {(name.rpartition("/")[2], array.tobytes()) for name, array in weights.items()}


def run_peer(work: Path) -> None:
    import torch
    import transformers

    names = {"input_ids": "token_ids", "token_type_ids": "segment_ids", "attention_mask": "padding_mask"}
    text = {theirs: torch.tensor(INPUTS[ours]).long() for theirs, ours in names.items()}
    is_last = (torch.arange(LENGTH) == LENGTH - 1).float()
    squad = {key: torch.tensor(value) for key, value in np.load(work / "questions.npz").items()}
    inputs = {
        "XLNetLMHeadModel": text
        | {"perm_mask": is_last.expand(ROWS, LENGTH, -1), "target_mapping": is_last.expand(ROWS, 1, -1)},
        "XLNetForSequenceClassification": text,
        "XLNetForTokenClassification": text,
        "XLNetForMultipleChoice": {key: value[None] for key, value in text.items()},
        "XLNetForQuestionAnswering": {
            "input_ids": squad["in/input_ids"].long(),
            "token_type_ids": squad["in/segment_ids"].long(),
            "cls_index": squad["in/cls_index"].long(),
            "input_mask": squad["in/input_mask"].float(),
            "p_mask": squad["in/p_mask"].float(),
        },
    }
    transformers.logging.disable_progress_bar()
    print("transformers", transformers.__version__, flush=True)
    for folder in work.glob("*/converted"):
        (their_class,) = transformers.AutoConfig.from_pretrained(folder).architectures
        model, report = getattr(transformers, their_class).from_pretrained(folder, output_loading_info=True)
        with torch.no_grad():
            outputs = model.eval()(**inputs[their_class], use_mems=False)
        np.savez(
            folder.parent / "outputs.npz",
            **{key: (value[:, 0] if key in BEAMS else value).numpy() for key, value in outputs.items()},
        )
        (folder.parent / "faults.json").write_text(
            json.dumps([str(fault) for kind in report.values() for fault in kind])
        )
        model.save_pretrained(folder.parent / "saved")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "--peer", type=Path, default=ROOT / ".peers/torch/bin/python", help="Has transformers."
    )
    parser.add_argument("--as_peer", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.as_peer:
        run_peer(arguments.as_peer)
    else:
        with tempfile.TemporaryDirectory() as scratch:
            sys.exit(0 if run_ours(arguments.peer, Path(scratch)) else "FAILED")
