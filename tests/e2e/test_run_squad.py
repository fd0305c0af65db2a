"""run_squad.py as its users meet it."""

import json
import shutil

import pytest

import xlnet
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.pretraining_runs import as_arguments, metrics_of
from tests.helpers.squad_files import squad_rows, write_json_lines, write_squad
from xlnet import main
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.tasks.squad.data import read as read_questions
from xlnet.tasks.squad.doc_spans import DocSpanConfig, tokenize_question

FILES = ("predictions", "nbest_predictions", "null_odds", "answers")
RELEASE_WINDOWS = {"max_seq_length": 128, "doc_stride": 48, "max_query_length": 32}
RELEASED_VOCABULARY = "data/released/xlnet_cased_L-12_H-768_A-12/spiece.model"


def read(folder, name):
    return json.loads((folder / f"{name}.json").read_text())


def write_unlabelled(path):
    return write_json_lines(
        path, [{key: row[key] for key in ("id", "context", "question")} for row in squad_rows()]
    )


@pytest.fixture(scope="module")
def training(pretrained, tmp_path_factory):
    """The flags of a run that has overfitted 16 questions."""
    folder = tmp_path_factory.mktemp("reader")
    flags = QUICK | {"init_checkpoint": pretrained, "train_file": write_squad(folder / "squad.json")}
    flags |= {
        "train_steps": 120,
        "learning_rate": 0.01,
        "train_batch_size": 16,
        "model_dir": folder / "model",
    }
    scoring = {
        "predict_file": flags["train_file"],
        "tune_threshold": True,
        "save_steps": 60,
        "eval_steps": 40,
    }
    assert main.run(["squad", *as_arguments(flags | scoring), "--do_predict"]) == 0
    return flags


@pytest.fixture
def model(training, tmp_path):
    return shutil.copytree(training["model_dir"], tmp_path / "model")


@pytest.fixture
def squad(xlnet_command, pretrained, tmp_path):
    defaults = QUICK | {"init_checkpoint": pretrained, "model_dir": tmp_path / "model", "train_steps": 2}
    return lambda *arguments, **flags: xlnet_command("squad", *arguments, **defaults | flags)


@pytest.mark.slow
def test_both_halves_of_16_questions_are_learnt_and_the_best_model_is_kept(model):
    results = read(model, "eval_results")
    assert results["HasAns_exact"] == results["NoAns_exact"] == results["best_f1"] == 100
    truths = {row["id"]: "".join(row["answers"]["text"]) for row in squad_rows()}
    assert read(model / "predictions", "answers") == truths
    assert read(model, "config")["task"]["null_threshold"] == results["best_f1_thresh"]
    best = read(model / "best", "eval_results")
    assert read(model / "best", "config")["task"]["null_threshold"] == best["best_f1_thresh"]


@pytest.mark.slow
def test_predicting_again_on_unlabelled_questions_gives_identical_files(xlnet_command, model, tmp_path):
    flags = {"model_dir": model, "predict_dir": tmp_path, "jit_compile": False, "bucket_lengths": 32}
    xlnet_command("squad", "--do_predict", predict_file=write_unlabelled(tmp_path / "new.jsonl"), **flags)
    for name in FILES:
        assert (tmp_path / f"{name}.json").read_bytes() == (model / f"predictions/{name}.json").read_bytes()


@pytest.mark.slow
def test_a_stated_threshold_gives_the_printed_score_and_the_model_keeps_its_own(squad, training, model):
    before, odds = read(model, "config"), sorted(read(model / "predictions", "null_odds").values())
    shown = squad(predict_file=training["train_file"], null_threshold=odds[2]).out
    answers = read(model / "predictions", "answers")
    assert sum(map(bool, answers.values())) == 3
    right = sum(answers[row["id"]] == "".join(row["answers"]["text"]) for row in squad_rows())
    assert f"\nexact {100 * right / 16:.6f}\n" in shown
    assert read(model, "config") == before


@pytest.mark.slow
def test_a_rerun_of_a_finished_run_keeps_the_threshold(squad, training, model):
    before = read(model, "config")
    assert "Resuming from step 120" in squad(**training | {"model_dir": model}).err
    assert read(model, "config") == before


@pytest.mark.slow
def test_eval_all_ckpt_scores_each_checkpoint(squad, training, model):
    squad("--eval_all_ckpt", predict_file=training["train_file"], target_eval_key="best_exact")
    scored = read(model, "eval_results")["checkpoints"]
    assert [result["global_step"] for result in scored] == [60, 120]
    assert [result["null_threshold"] for result in scored] == [0, 0]  # the stored one was tuned on these


@pytest.mark.eager
def test_the_labels_of_a_file_have_no_say_in_its_answers(squad, tmp_path):
    labelled, model = write_squad(tmp_path / "a.json"), tmp_path / "model"
    squad(train_file=labelled, predict_file=labelled)
    assert read(model, "config")["task"]["null_threshold"] is None
    task = xlnet.tasks.squad.Task.from_pretrained(model)
    answerable = xlnet.tasks.squad.read(write_squad(tmp_path / "b.json", unanswerable=False))
    assert task.applied_threshold(answerable) == task.applied_threshold() == 0


@pytest.mark.slow
@pytest.mark.eager
def test_records_from_do_prepro_train_and_a_model_of_squad_1_never_abstains(
    xlnet_command, squad, pretrained, tmp_path
):
    flags = {"train_file": write_squad(tmp_path / "v1.json", unanswerable=False), "max_seq_length": 32}
    flags |= {"spiece_model_file": pretrained / "spiece.model", "output_dir": tmp_path / "out", "num_proc": 2}
    for proc_id in range(2):
        xlnet_command("squad", "--do_prepro", proc_id=proc_id, **flags)
    flags = """--init_global_vars --target_eval_key=best_f1 --n_best_size=2 --start_n_top=3 --end_n_top=4
        --max_answer_length=8 --predict_batch_size=8 --num_core_per_host=1 --train_batch_size=3 --nouse_tpu"""
    shown = squad(*flags.split(), output_dir=tmp_path / "out", predict_file=write_squad(tmp_path / "v2.json"))
    assert "train: 16 doc spans" in shown.err
    predictions = tmp_path / "model/predictions"
    assert read(predictions, "answers") == read(predictions, "predictions")
    assert "null_threshold" not in read(tmp_path / "model", "eval_results")


def test_a_model_that_is_only_pretrained_is_not_used_to_predict(squad, tmp_path):
    assert "head is untrained" in squad(predict_file=write_squad(tmp_path / "dev.json"), expect=2).err


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("", "training needs --train_file, or records *.slen-32.qlen-64.train.tf_record"),
        ("--train_file={unlabelled}", "question 'q0' has no answer"),
        ("--train_file={good} --predict_file={broken}", "broken.json:1: broken JSON"),
        ("--train_file={good} --predict_file={unlabelled} --eval_steps=1", "no answers to score"),
        ("--train_file={good} --do_predict", "need --predict_file"),
        ("--train_file={good} --do_prepro --proc_id=1", "must be below --num_proc=1"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(squad, tmp_path, flags, complaint):
    paths = {
        "good": write_squad(tmp_path / "good.json"),
        "unlabelled": write_unlabelled(tmp_path / "new.jsonl"),
    }
    (broken := tmp_path / "broken.json").write_text(paths["good"].read_text()[:-9])
    assert complaint in squad(*flags.format(broken=broken, **paths).split(), expect=2).err
    assert not (tmp_path / "model").exists()


@pytest.fixture
def release_flags(shared, tmp_path):
    flags = {"init_checkpoint": shared / "reference/commands/model_dir", "model_dir": tmp_path}
    return flags | RELEASE_WINDOWS | {"spiece_model_file": shared / RELEASED_VOCABULARY, "jit_compile": False}


@pytest.mark.eager
def test_the_records_of_the_release_train(xlnet_command, shared, release_flags, tmp_path):
    flags = {
        "output_dir": shared / "reference/commands/squad-records",
        "train_steps": 1,
        "train_batch_size": 4,
    }
    assert "427 doc spans" in xlnet_command("squad", **release_flags | flags).err
    assert 2 < metrics_of(tmp_path)[0]["loss"] < 10


@pytest.mark.slow
def test_the_command_of_the_release_gives_its_outputs(xlnet_command, shared, release_flags, tmp_path):
    recorded, path = shared / "reference/commands/squad", shared / "reference/commands/squad-dev.json"
    xlnet_command("squad", "--do_predict", predict_file=path, predict_dir=tmp_path, **release_flags)
    assert read(tmp_path, "null_odds") == pytest.approx(read(recorded, "null_odds"), abs=1e-5)
    logged = {
        "best_exact": 57.425743,
        "best_f1": 57.493042,
        "best_f1_thresh": -1.466076,
        "has_ans_f1": 0.123987,
    }
    assert {name: read(tmp_path, "eval_results")[name] for name in logged} == pytest.approx(logged, abs=1e-5)

    ours, theirs = read(tmp_path, "nbest_predictions"), read(recorded, "nbest_predictions")
    tokenizer = Tokenizer.from_file(shared / RELEASED_VOCABULARY)
    for question in read_questions(str(path)):
        item = tokenize_question(question, tokenizer, DocSpanConfig(**RELEASE_WINDOWS))
        candidates, expected = ours[item.question.id], theirs[item.question.id]
        at_a_windows_end = {
            item.paragraph.text_of(first, each[-1]) for each in item.doc_spans for first in each
        }
        kept, wanted = (
            {
                each["text"]: each["start_log_prob"] + each["end_log_prob"]
                for each in best
                if each["text"] not in at_a_windows_end
            }
            for best in (candidates, expected)
        )
        # Rounding may swap two candidates that tie, so ranks are compared by their scores.
        assert list(kept.values()) == pytest.approx(list(wanted.values())[: len(kept)], abs=1e-5)
        assert kept == pytest.approx({text: wanted[text] for text in kept}, abs=1e-5)
        if len(kept) == len(candidates):
            shares = ([each["probability"] for each in best] for best in (candidates, expected))
            assert next(shares) == pytest.approx(next(shares), abs=1e-5)
    answers, expected = read(tmp_path, "predictions"), read(recorded, "predictions")
    assert sum(answers[key] != text for key, text in expected.items()) == 1  # it touches a last piece
