"""run_race.py as its users meet it."""

import csv
import json
import shutil

import pytest

from tests.helpers.finetuning_runs import QUICK
from tests.helpers.jobs import results_of
from tests.helpers.pretraining_runs import as_arguments
from tests.helpers.race_files import WORDS, write_lines, write_race
from xlnet import main
from xlnet.tasks import race

LEARNS = {"train_steps": 500, "warmup_steps": 30, "learning_rate": 0.003, "max_qa_length": 12}


def read_predictions(folder):
    with open(folder / "predictions.tsv", newline="") as file:
        return list(csv.reader(file, delimiter="\t"))[1:]


@pytest.fixture(scope="module")
def data_dir(tmp_path_factory):
    return write_race(tmp_path_factory.mktemp("RACE"))


@pytest.fixture(scope="module")
def overfitted(pretrained, data_dir, tmp_path_factory):
    model_dir = tmp_path_factory.mktemp("model")
    flags = {
        "init_checkpoint": pretrained,
        "model_dir": model_dir,
        "data_dir": data_dir,
        "eval_split": "train",
    }
    assert main.run(["race", "--do_train", "--do_eval", *as_arguments(QUICK | LEARNS | flags)]) == 0
    return model_dir


@pytest.mark.slow
def test_eight_questions_are_learnt(overfitted):
    results = results_of(overfitted)
    assert results["eval_loss"] < 0.2
    assert [results[f"eval_accuracy{level}"] for level in ("", "_middle", "_high")] == [1, 1, 1]


@pytest.mark.slow
@pytest.mark.eager
def test_three_passages_get_a_line_a_question_with_its_id_letter_and_four_scores(
    xlnet_command, overfitted, data_dir, tmp_path
):
    passages = [
        json.loads((data_dir / f"train/{name}.txt").read_text()) for name in ("high/3", "middle/0", "high/1")
    ]
    expected = [[f"{p['id']}-{i}", letter] for p in passages for i, letter in enumerate(p.pop("answers"), 1)]
    flags = {"model_dir": overfitted, "predict_dir": tmp_path, "predict_batch_size": 4, "jit_compile": False}
    xlnet_command(
        "race", predict_file=write_lines(tmp_path / "new.jsonl", passages), output_dir=tmp_path, **flags
    )
    rows = read_predictions(tmp_path)
    assert [row[:2] for row in rows] == expected
    assert all(len(row) == 6 and sum(map(float, row[2:])) == pytest.approx(1, abs=1e-4) for row in rows)

    # The lengths came from the model: stating them finds the same features.
    flags |= {"max_seq_length": 32, "max_qa_length": 12, "output_dir": tmp_path}
    assert "Using the features" in xlnet_command("race", predict_file=tmp_path / "new.jsonl", **flags).err


@pytest.mark.slow
def test_a_users_file_with_any_number_of_options_is_learnt(xlnet_command, pretrained, tmp_path):
    answers = {2: 1, 3: 0, 5: 4, 6: 2}  # by the number of options
    records = [
        {
            "context": "The cat.",
            "question": "The",
            "choices": [*WORDS[:at], "violin", *WORDS[at : n - 1]],
            "label": at,
        }
        for n, at in answers.items()
    ]
    path = write_lines(tmp_path / "quiz.jsonl", records)
    flags = (
        QUICK | LEARNS | {"train_steps": 40, "init_checkpoint": pretrained, "model_dir": tmp_path / "model"}
    )
    xlnet_command("race", train_file=path, predict_file=path, grad_accum_steps=2, **flags)
    rows = read_predictions(tmp_path / "model/predictions")
    assert [row[:2] for row in rows] == [["1", "B"], ["2", "A"], ["3", "E"], ["4", "C"]]
    assert [sum(map(bool, row[2:])) for row in rows] == list(answers)


@pytest.mark.slow
@pytest.mark.eager
def test_every_flag_of_the_release_is_accepted(xlnet_command, pretrained, data_dir, tmp_path):
    flags = f"""
        --data_dir={data_dir} --do_train --do_eval --eval_split=test --high_only --nomiddle_only --use_summ_proj
        --init_checkpoint={pretrained} --model_config_path={pretrained}/config.json --model_dir={tmp_path}/model
        --spiece_model_file={pretrained}/spiece.model --uncased=False --output_dir={tmp_path}/cache --overwrite_data
        --max_seq_length=16 --max_qa_length=8 --shuffle_buffer=4 --train_batch_size=1 --eval_batch_size=3
        --nouse_tpu --tpu= --tpu_zone= --gcp_project= --tpu_job_name= --master= --num_hosts=1 --num_core_per_host=2
        --iterations=1 --save_steps=1 --max_save=0 --train_steps=1 --learning_rate=2e-5 --warmup_steps=0 --clip=1
        --decay_method=poly --min_lr_ratio=0 --weight_decay=0 --adam_epsilon=1e-6 --lr_layer_decay_rate=0.9
        --dropout=0 --dropatt=0 --clamp_len=-1 --summary_type=last --nouse_bfloat16 --init=normal --init_std=0.02
        --init_range=0.1"""
    outcome = xlnet_command("race", *flags.split(), jit_compile=False)
    assert "train: 4 examples" in outcome.err
    assert outcome.out.split()[::2] == ["eval_accuracy", "eval_loss", "eval_accuracy_high"]


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"high_only": True, "middle_only": True}, "don't go together"),
        ({"data_dir": "nowhere"}, "nowhere/train/middle is not a folder"),
        ({"data_dir": ""}, "need --train_file"),
        ({"do_eval": True, "eval_file": __file__}, "test_run_race.py:1: broken JSON"),
        ({"do_train": False, "do_predict": True}, "head is untrained"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    xlnet_command, pretrained, data_dir, tmp_path, flags, complaint
):
    usual = {
        "do_train": True,
        "init_checkpoint": pretrained,
        "data_dir": data_dir,
        "model_dir": tmp_path / "model",
    }
    assert complaint in xlnet_command("race", expect=2, **QUICK | usual | flags).err
    assert not (tmp_path / "model").exists()


@pytest.mark.slow
def test_the_command_of_the_release_gives_its_metrics(xlnet_command, shared, tmp_path):
    model_dir = shutil.copytree(
        shared / "reference/commands/model_dir", tmp_path / "model", copy_function=shutil.copyfile
    )
    model_dir.chmod(0o755)
    flags = {
        "data_dir": shared / "data/RACE",
        "max_seq_length": 64,
        "max_qa_length": 32,
        "jit_compile": False,
    }
    flags |= {"spiece_model_file": shared / "data/released/xlnet_cased_L-12_H-768_A-12/spiece.model"}
    xlnet_command(
        "race", "--do_eval", model_dir=model_dir, model_config_path=model_dir / "xlnet_config.json", **flags
    )
    results = results_of(model_dir)
    assert (results["eval_accuracy"], results["eval_loss"]) == pytest.approx((0.276680, 1.386797), abs=1e-5)
    questions = race.read(flags["data_dir"], split="dev")
    assert sum(results[f"eval_accuracy_{question.level}"] for question in questions) == pytest.approx(210)
