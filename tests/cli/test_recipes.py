"""Every file under recipes/ runs, at a tiny size, by the command that its comment gives."""

import importlib
import json
import re
from pathlib import Path

import numpy as np
import pytest

from tests.helpers.classification_files import write_task
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.glue_files import write_qnli, write_wnli
from tests.helpers.jobs import results_of
from tests.helpers.pretraining_runs import TINY_RUN, as_arguments, metrics_of, prepare_records, weights_of
from tests.helpers.race_files import write_race
from tests.helpers.squad_files import write_squad
from xlnet import main, tf_checkpoints
from xlnet.cli import pretraining_flags

RECIPES = {
    path.relative_to(Path(__file__).parents[2] / "xlnet/recipes").with_suffix("").as_posix(): path
    for path in sorted(Path(__file__).parents[2].glob("xlnet/recipes/*/*.flags"))
}
BRIEF = {"train_steps": 2, "warmup_steps": 1, "train_batch_size": 4, "grad_accum_steps": 1}
WINDOWS = {"seq_len": 64, "reuse_len": 32, "perm_size": 32, "num_predict": 10}


def command_of(name):
    return re.search(r"^# xlnet (.*)", RECIPES[name].read_text(), re.M)[1].split()


def parsed(name, *more):
    command, *arguments = command_of(name)
    return importlib.import_module(f"xlnet.{main.COMMANDS[command][0]}").COMMAND.parse([*arguments, *more])


@pytest.fixture(scope="module")
def workplace(tmp_path_factory):
    """Holds the files that the recipes' commands name."""
    folder = tmp_path_factory.mktemp("recipes")
    prepare_records(folder, documents=12, seq_len=64)
    write_pretrained(folder / "pretrained")
    for task in ("mnli_matched", "sst-2", "qqp", "sts-b"):
        write_task(task, folder / "glue_data", rows=6)
    write_qnli(folder / "glue_data")
    write_wnli(folder / "glue_data")
    for task in ("imdb", "yelp5"):
        write_task(task, folder, rows=6)
    write_race(folder / "RACE")
    for split in ("train", "dev"):
        write_squad(folder / f"{split}-v2.0.json")
    return folder


@pytest.fixture(autouse=True)
def _in_the_workplace(workplace, monkeypatch):
    monkeypatch.chdir(workplace)


@pytest.mark.slow
@pytest.mark.parametrize("name", RECIPES)
@pytest.mark.eager
def test_each_recipe_runs(xlnet_command, tmp_path, name):
    command, flags = command_of(name), parsed(name)
    tiny = (
        BRIEF | {"model_dir": tmp_path} | ({"init_checkpoint": "pretrained"} if flags.init_checkpoint else {})
    )
    if command[0] == "pretrain":
        tiny |= TINY_RUN | {"mem_len": min(flags.mem_len or 0, 12)} | (WINDOWS if flags.seq_len else {})
    else:
        tiny |= QUICK | {"squad": {"max_query_length": 10}, "race": {"max_qa_length": 12}}.get(command[0], {})
    if flags.warmup_ratio:
        del tiny["warmup_steps"]
    xlnet_command(*command, **tiny)
    assert np.isfinite(metrics_of(tmp_path)[-1]["loss"])
    if command[0] != "pretrain":
        assert results_of(tmp_path)["global_step"] == 2


def batches_of(name):
    flags = parsed(name, "--do_train")
    records, _ = pretraining_flags.open_splits(flags, pretraining_flags.steps(flags), None, is_resumed=False)
    return list(records.examples())


def test_the_ablations_of_the_data_change_the_targets_as_they_say():
    def share_beside_another(examples):
        return np.mean([np.mean(np.diff(example["targets"]) == 1) for example in examples])

    k6, k7, no_spans, one_way = (
        batches_of(f"ablation/{row}") for row in ("4_k6", "3_k7", "6_no_spans", "7_no_bi_data")
    )
    assert [max(len(example["targets"]) for example in each) for each in (k6, k7, no_spans)] == [10, 9, 10]
    assert share_beside_another(no_spans) == pytest.approx(0.14, abs=0.03)  # by chance, with 5 targets in 32
    assert share_beside_another(k6) > 0.35
    assert np.mean([example["is_reversed"] for example in k6]) == 0.5
    assert not any(example["is_reversed"] for example in one_way)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("setting", "described", "heads"),
    [
        ("--objective=denoising", {"objective": "denoising"}, set()),
        ("--objective=autoregressive", {"objective": "autoregressive"}, set()),
        (
            "--next_sentence --nobi_data --mem_len=0",
            {"next_sentence": True, "bi_data": False, "mem_len": 0},
            {"projection", "next_sentence"},
        ),
    ],
)
@pytest.mark.eager
def test_a_model_of_another_setting_remembers_it_converts_and_fine_tunes(
    xlnet_command, tmp_path, setting, described, heads
):
    model, run = tmp_path / "model", TINY_RUN | {"record_info_dir": "records", "train_steps": 1}
    xlnet_command("pretrain", *as_arguments(run), *setting.split(), model_dir=model)
    assert described.items() <= json.loads((model / "config.json").read_text())["task"].items()
    assert {name.partition("/")[0] for name in weights_of(model)} == {"backbone", "lm", *heads}
    state = tf_checkpoints.read(str(model / "model.ckpt-1"), lambda name: name.startswith("state/"))
    assert bool(state) == ("--mem_len=0" not in setting)

    xlnet_command("convert", input=model, output=tmp_path / "theirs", to="huggingface")
    flags = QUICK | {
        "task_name": "sst-2",
        "data_dir": "glue_data",
        "train_steps": 1,
        "model_dir": tmp_path / "tuned",
    }
    assert (
        "Loaded"
        in xlnet_command("classifier", "--do_train", init_checkpoint=tmp_path / "theirs", **flags).err
    )
    if objective := described.get("objective"):
        assert objective in xlnet_command("score", "A cat.", model=model, expect=2).err


def test_a_flag_that_the_objective_has_no_use_for_is_refused(xlnet_command, tmp_path):
    flags = {"record_info_dir": "records", "model_dir": tmp_path, "objective": "autoregressive"}
    assert "means nothing" in xlnet_command("pretrain", "--resample", mask_alpha=7, expect=2, **flags).err


def test_the_recipes_have_the_figures_of_tables_7_and_8():
    names = ("max_seq_length", "train_batch_size", "learning_rate", "train_steps", "lr_layer_decay_rate")
    table = {
        task: [parsed(f"paper/{task}")[name] for name in names] for task in ("race", "squad", "mnli", "yelp5")
    }
    assert table == {
        "race": [512, 32, 2e-5, 12_000, 1],
        "squad": [512, 48, 3e-5, 8_000, 0.75],
        "mnli": [128, 128, 2e-5, 10_000, 1],
        "yelp5": [512, 128, 1e-5, 10_000, 1],
    }
    large = parsed("pretraining/large")
    assert (large.train_batch_size, large.learning_rate, large.train_steps, large.warmup_steps) == (
        8192,
        4e-4,
        500_000,
        40_000,
    )
