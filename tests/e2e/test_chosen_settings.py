"""A setting that is left out is chosen from the data and the model, and one that is given means what it did."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import xlnet
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.pretraining_runs import TINY_RUN, prepare_records
from tests.helpers.squad_files import write_squad
from xlnet import defaults
from xlnet.modeling.config import XLNetConfig
from xlnet.tasks import classification

pytestmark = pytest.mark.eager
ROOT = Path(__file__).parents[2]


@pytest.fixture
def asked(xlnet_command, monkeypatch, tmp_path):
    """Runs a command up to its training, and returns all that it asks of the Estimator."""

    def run(command, *words, **flags):
        found = {}

        def train(estimator, data, optimizer, hooks):
            task, size = estimator.task, getattr(data.data, "example_count", None) or len(data.data)
            schedule = optimizer.in_steps(size / data.batch_size)
            found.update(
                task.settings(), **vars(schedule), batch=data.batch_size, data=data.data, run=estimator.run
            )
            found["epochs"] = schedule.train_steps * data.batch_size / size
            raise KeyboardInterrupt

        with monkeypatch.context() as patch:
            patch.setattr(xlnet.Estimator, "train", train)
            log = xlnet_command(command, *words, **{"model_dir": tmp_path / "model"} | flags, expect=130).err
        return found | {"log": log}

    return run


def table(path, rows, words=3):
    texts = [f"{'the cat ' * (words // 2)}{number}" for number in range(rows)]
    pd.DataFrame({"text": texts, "label": ["a", "b"] * (rows // 2)}).to_csv(path, index=False)
    return path


def test_a_small_set_gets_a_few_epochs_and_a_large_one_too(asked, pretrained, tmp_path):
    questions = asked("squad", init_checkpoint=pretrained, train_file=write_squad(tmp_path / "a.json", 300))
    assert 3 <= questions["epochs"] <= 11
    texts = asked("classifier", init_checkpoint=pretrained, train_file=table(tmp_path / "a.csv", 20_000))
    assert (texts["epochs"], texts["batch"]) == (3, 32)
    assert texts["warmup_steps"] == pytest.approx(texts["train_steps"] / 10, abs=1)
    assert f"learning_rate={texts['learning_rate']}" in texts["log"]


def test_a_tagger_gets_more_epochs(asked, pretrained, tmp_path):
    (path := tmp_path / "a.conll").write_text("".join(f"Ann B-PER\nran O\n{n} O\n\n" for n in range(1000)))
    assert asked("tagger", init_checkpoint=pretrained, train_file=path)["epochs"] == 9


def test_given_values_are_kept_and_bring_no_warm_up(asked, pretrained, tmp_path):
    given = {"learning_rate": 3e-5, "train_steps": 7, "max_seq_length": 20}
    run = asked("classifier", init_checkpoint=pretrained, train_file=table(tmp_path / "a.csv", 20), **given)
    assert run.items() >= (given | {"warmup_steps": 0, "batch": 8, "long_text": "head"}).items()
    assert "Chosen" not in run["log"]


@pytest.mark.parametrize(
    ("n_layer", "d_model", "rate"), [(3, 128, 1e-3), (12, 384, 5e-5), (12, 768, 2e-5), (24, 1024, 2e-5)]
)
def test_the_rate_suits_the_model(n_layer, d_model, rate):
    config = XLNetConfig(n_token=9, n_layer=n_layer, d_model=d_model, n_head=1, d_head=8, d_inner=8)
    assert defaults.trained_model_rate(config, {}) == rate
    assert defaults.trained_model_rate(config, {"lora_rank": 8}) == pytest.approx(min(10 * rate, 2e-3))


@pytest.mark.parametrize(("words", "length"), [(4, 128), (170, 192), (700, 512)])
def test_the_length_follows_the_data(asked, pretrained, tmp_path, words, length):
    tokens = len(xlnet.Tokenizer.from_file(pretrained / "spiece.model").encode("the cat"))
    data = table(tmp_path / "a.csv", 20, 2 * words // tokens)
    run = asked("classifier", init_checkpoint=pretrained, train_file=data)
    assert (run["max_seq_length"], run["long_text"]) == (length, "memory")


def test_the_end_of_a_long_text_counts_unless_a_length_is_given(pretrained, tmp_path, caplog, capsys):
    data, settings = table(tmp_path / "a.csv", 4), {"train_steps": 1, "jit_compile": False}
    reviews = [f"{'the cat ' * 100} {word}" for word in ("river", "dog")]
    model = xlnet.finetune(pretrained, data, model_dir=tmp_path / "model", **settings)
    assert "max_seq_length=128 long_text=memory" in capsys.readouterr().err
    assert "Nothing was scored" in caplog.text
    first, second = model.predict(reviews)
    assert first.logits != second.logits
    assert "were cut" not in caplog.text
    first, second, _ = xlnet.load(tmp_path / "model", max_seq_length=16).predict([*reviews, "the cat"])
    assert first.logits == second.logits
    assert "2 of the 3 inputs of this call (66.7%) are too long" in caplog.text


def test_a_task_from_python_reads_texts_whole_unless_it_is_the_release_s(pretrained):
    make = classification.Task.from_pretrained
    assert make(pretrained, labels=["a", "b"]).long_text == "memory"
    assert make(pretrained, labels=["a", "b"], max_seq_length=128).long_text == "head"
    assert (task := make(pretrained, task_name="imdb")).long_text == "head"
    assert not task.length_follows_data


def test_a_named_eval_file_is_scored_and_never_trained_on(xlnet_command, pretrained, tmp_path):
    files = {"train_file": table(tmp_path / "a.csv", 12), "eval_file": table(tmp_path / "b.csv", 4)}
    flags = QUICK | files | {"init_checkpoint": pretrained, "model_dir": tmp_path / "model", "train_steps": 1}
    outcome = xlnet_command("classifier", "--do_train", **flags)
    assert "eval_accuracy" in outcome.out
    assert "train: 8 examples" in outcome.err


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return prepare_records(tmp_path_factory.mktemp("records"), documents=4)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (
            {"d_model": 64},
            {"n_head": 2, "d_head": 32, "d_inner": 256, "optimizer": "muon", "init_embeddings": True},
        ),
        (
            {"d_model": 48, "n_head": 2, "learning_rate": 0.1},
            {"d_head": 24, "optimizer": "adam", "warmup_steps": 0},
        ),
        (
            {"d_model": 8, "n_layer": 12},
            {"learning_rate": 4e-4, "dropout": 0.1, "mem_len": 24, "optimizer": "adam"},
        ),
        (TINY_RUN, {"ff_activation": "relu", "untie_r": False}),
    ],
)
def test_sizes_follow_from_the_width_and_the_recipe_from_the_sizes(asked, records, flags, expected):
    flags = {name: value for name, value in flags.items() if name not in ("ff_activation", "untie_r")}
    assert asked("pretrain", record_info_dir=records, **flags).items() >= expected.items()


@pytest.mark.parametrize("preset", [XLNetConfig.base, XLNetConfig.large])
def test_the_paper_s_widths_give_its_sizes(preset):
    assert XLNetConfig(n_token=32_000, **defaults.architecture({"d_model": preset().d_model}, 0)) == preset()


def test_more_pretraining_keeps_the_model_s_memory(asked, records, tmp_path):
    config = write_pretrained(tmp_path / "start") / "config.json"
    config.write_text(
        json.dumps(json.loads(config.read_text()) | {"task": {"kind": "pretraining", "mem_len": 9}})
    )
    run = asked("pretrain", record_info_dir=records, init_checkpoint=tmp_path / "start")
    assert (run["mem_len"], run["optimizer"]) == (9, "adam")


@pytest.mark.parametrize("name", ["classification", "denoising"])
def test_a_stored_run_goes_on_with_its_own_settings(asked, monkeypatch, tmp_path, name):
    monkeypatch.chdir(ROOT)
    stored = shutil.copytree(ROOT / "tests/stored/runs-v1" / name, tmp_path / "model")
    left_out = ("--train_steps", "--learning_rate", "--train_batch_size", "--max_seq_length")
    run = asked(
        *(word for word in (stored / "command.txt").read_text().split() if not word.startswith(left_out))
    )
    assert run.items() >= {"train_steps": 4, "learning_rate": 0.05, "batch": 4, "warmup_steps": 0}.items()
    assert run["data"].resample is False if name == "denoising" else run["max_seq_length"] == 32


def test_a_run_keeps_what_was_chosen_for_it_when_the_rules_change(
    xlnet_command, pretrained, tmp_path, monkeypatch
):
    flags = QUICK | {"init_checkpoint": pretrained, "train_file": table(tmp_path / "a.csv", 4)}
    monkeypatch.setattr(defaults, "FEWEST_STEPS", 2)
    xlnet_command("classifier", model_dir=tmp_path / "model", **flags)
    monkeypatch.setattr(defaults, "trained_model_rate", lambda *_: 0.5)
    log = xlnet_command("classifier", model_dir=tmp_path / "model", train_steps=3, **flags).err
    assert "learning_rate=0.002" in log
    assert "Resuming from step 2" in log
