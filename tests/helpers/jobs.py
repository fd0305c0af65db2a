"""The flags of a tiny, quick run of each of the scripts."""

import json

from tests.helpers.classification_files import write_task
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.glue_files import write_qnli, write_wnli
from tests.helpers.pretraining_runs import TINY_RUN, prepare_records
from tests.helpers.race_files import write_race
from tests.helpers.squad_files import write_json_lines, write_squad
from tests.helpers.tagged_files import write_conll
from tests.helpers.teachers import write_corpus, write_teacher
from xlnet.modeling.config import LORA_TARGETS

COMMANDS = ("pretrain", "classifier", "squad", "race", "tagger")
FAST = {"flagfile": "recipes/pretraining/fast.flags", "adam_epsilon": 1e-2}
RANKING = {
    "formulation": "ranking",
    "learning_rate": 0.5,
}  # a pair differs little, so its gradients are small


def glue_flags(task_name, folder):
    for name in ("sst-2", "rte"):
        write_task(name, folder, rows=12)
    write_qnli(folder)
    write_wnli(folder)
    return {"task_name": task_name, "data_dir": folder}


# Every task: its command, and its flags beyond job_flags'. A line here puts it through all of the TPU's tests.
TASKS = {
    "permutation": ("pretrain", lambda folder: {"resample": True}),
    "fast": ("pretrain", lambda folder: FAST | {"n_layer": 4}),  # deep enough for its layers to share a trace
    "denoising": ("pretrain", lambda folder: {"objective": "denoising", "next_sentence": True}),
    "autoregressive": ("pretrain", lambda folder: {"objective": "autoregressive", "mem_len": 0}),
    "classification": ("classifier", lambda folder: {"summary_type": "attn"}),
    "regression": (
        "classifier",
        lambda folder: {"task_name": "sts-b", "data_dir": write_task("sts-b", folder)},
    ),
    "joint": ("classifier", lambda folder: glue_flags("sst-2,rte", folder) | {"summary_type": "mean"}),
    "ranking": ("classifier", lambda folder: glue_flags("qnli", folder) | RANKING),
    "kocijan": ("classifier", lambda folder: glue_flags("wnli", folder) | {"formulation": "kocijan"}),
    "multi_label": ("classifier", lambda folder: write_multi_label(folder)),
    "long_text": (
        "classifier",
        lambda folder: {
            "long_text": "memory",
            "max_seq_length": 12,
            "bucket_lengths": 12,
            "class_weight": "1,2",
        },
    ),
    "lora": ("classifier", lambda folder: {"lora_rank": 2, "lora_targets": ",".join(LORA_TARGETS)}),
    "squad": ("squad", lambda folder: {}),
    "race": ("race", lambda folder: {}),
    "tagging": ("tagger", lambda folder: {}),
    "warm_start": ("warmstart", lambda folder: {}),
}
MAIN_TASKS = (
    "permutation",
    "classification",
    "squad",
    "race",
    "tagging",
)  # most others are variants of these
NOT_OF_WARMSTART = ("do_eval", "do_predict", "eval_batch_size", "predict_batch_size", "dropatt")


def taken_by(command, flags):
    """`warmstart` always evaluates, and has no dropout on attention."""
    return {name: flags[name] for name in flags if command != "warmstart" or name not in NOT_OF_WARMSTART}


def write_multi_label(folder):
    rows = [{"text": f"The {text}.", "label": text.split()} for text in ("cat", "dog", "cat dog") * 3]
    path = write_json_lines(folder / "rows.jsonl", rows)
    return {"task_name": "", **dict.fromkeys(("train_file", "eval_file", "predict_file"), path)}


def job_flags(command, folder):
    """They train and evaluate, and lack only a model_dir."""
    steps = {"do_train": True, "do_eval": True, "train_steps": 10, "learning_rate": 0.01}
    if command == "warmstart":
        teacher = write_teacher(folder / "teacher", with_head=True, num_hidden_layers=1)
        corpus = write_corpus(folder / "corpus.txt")
        return {"teacher": teacher, "input_glob": corpus, "learning_rate": 0.004, "dropout": 0}
    if command == "pretrain":
        return (
            TINY_RUN
            | steps
            | {
                "record_info_dir": prepare_records(folder, documents=8),
                "init_std": 0.1,
                "eval_split": "train",
            }
        )
    flags = QUICK | steps | {"init_checkpoint": write_pretrained(folder / "pretrained")}
    if command == "classifier":
        return flags | {"task_name": "rte", "data_dir": write_task("rte", folder / "data", rows=21)}
    if command == "tagger":
        return flags | dict.fromkeys(
            ("train_file", "eval_file", "predict_file"), write_conll(folder / "a.conll")
        )
    if command == "race":
        return flags | {"data_dir": write_race(folder / "data"), "max_qa_length": 12, "learning_rate": 0.2}
    write_squad(path := folder / "squad.json")
    return flags | {"train_file": path, "predict_file": path, "max_query_length": 10, "doc_stride": 16}


def results_of(model_dir):
    return json.loads((model_dir / "eval_results.json").read_text())
