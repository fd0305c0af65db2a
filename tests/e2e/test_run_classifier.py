"""run_classifier.py as its users meet it."""

import csv
import json
import os
import random
import shutil

import numpy as np
import pytest
import tensorflow as tf
from numpy.testing import assert_allclose

from tests.helpers.classification_files import write_task
from tests.helpers.corpora import sentence
from tests.helpers.finetuning_runs import QUICK, write_pretrained
from tests.helpers.jobs import results_of
from tests.helpers.pretraining_runs import as_arguments, metrics_of, weights_of
from tests.helpers.reference_cases import STORED
from xlnet import main, tf_checkpoints
from xlnet.tasks.classification.builtin import find_task
from xlnet.tasks.classification.metrics import score

LEARNS = {"train_steps": 120, "learning_rate": 0.01, "train_batch_size": 16}
METRICS = {
    "cola": "eval_matthews",
    "sst-2": "eval_accuracy",
    "mrpc": "eval_f1",
    "sts-b": "eval_pearsonr",
    "qqp": "eval_f1",
    "mnli_matched": "eval_accuracy",
    "qnli": "eval_accuracy",
    "rte": "eval_accuracy",
    "wnli": "eval_accuracy",
} | dict.fromkeys(("imdb", "yelp2", "yelp5", "dbpedia", "ag_news", "amazon2", "amazon5"), "eval_accuracy")


def messages(count, seed):
    """Spam speaks of a lantern, and ham of a violin."""
    rng = random.Random(seed)
    words = rng.choices(["lantern", "violin"], k=count)
    texts = [f"The {word} {' '.join(sentence(rng).split()[3 : rng.randint(4, 8)])}" for word in words]
    return [(text, "spam" if word == "lantern" else "ham") for text, word in zip(texts, words, strict=True)]


def write_rows(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return path


def read_predictions(folder, name="predictions"):
    with open(folder / f"{name}.tsv", newline="") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def read_logits(folder, name="predictions"):
    return np.array(json.loads((folder / f"{name}.logits.json").read_text()))


@pytest.fixture(scope="module")
def spam_filter(pretrained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("spam")
    flags = {"init_checkpoint": pretrained, "model_dir": folder / "model", "save_steps": 60, "eval_steps": 40}
    flags |= {"train_file": write_rows(folder / "train.tsv", messages(200, 0))}
    flags |= {"eval_file": write_rows(folder / "dev.tsv", messages(30, 1))}
    assert main.run(["classifier", *as_arguments(QUICK | LEARNS | flags)]) == 0
    return folder / "model"


@pytest.fixture
def classifier(xlnet_command, pretrained, tmp_path):
    defaults = QUICK | {"init_checkpoint": pretrained, "model_dir": tmp_path / "model", "train_steps": 2}
    return lambda *arguments, **flags: xlnet_command("classifier", *arguments, **defaults | flags)


@pytest.fixture
def train_file(tmp_path):
    return write_rows(tmp_path / "train.tsv", messages(20, 0))


@pytest.mark.eager
def test_a_users_file_trains_and_predictions_keep_its_order_and_label_names(
    xlnet_command, spam_filter, tmp_path
):
    rows = messages(21, 2)
    (tmp_path / "new.txt").write_text("".join(f"{text}\n" for text, _ in rows))
    flags = {"model_dir": spam_filter, "predict_dir": tmp_path, "predict_batch_size": 8}
    xlnet_command("classifier", predict_file=tmp_path / "new.txt", **flags)
    predictions = read_predictions(tmp_path)
    assert [row["prediction"] for row in predictions] == [label for _, label in rows]
    assert all(sum(map(float, list(row.values())[2:])) == pytest.approx(1, abs=1e-3) for row in predictions)


@pytest.mark.eager
def test_buckets_change_no_logit(classifier, spam_filter, tmp_path):
    path = write_rows(tmp_path / "new.tsv", messages(9, 3))
    for name, buckets in (("buckets", "6,10,64"), ("full", "64")):
        flags = {"predict_dir": tmp_path / name, "bucket_lengths": buckets, "max_seq_length": 64}
        classifier(model_dir=spam_filter, predict_file=path, predict_batch_size=2, **flags)
    assert_allclose(read_logits(tmp_path / "buckets"), read_logits(tmp_path / "full"), atol=1e-5)


def test_evaluation_during_training_keeps_the_best_model(spam_filter):
    best = results_of(spam_filter / "best")
    events = tf.compat.v1.train.summary_iterator(str(next(spam_filter.glob("eval/events.out.*"))))
    scores = {
        event.step: tf.make_ndarray(value.tensor)
        for event in events
        for value in event.summary.value
        if value.tag == "eval_accuracy"
    }
    assert list(scores) == [40, 80, 120]
    assert best["global_step"] == max(scores, key=scores.get)
    assert best["eval_accuracy"] == pytest.approx(max(scores.values()))
    assert json.loads((spam_filter / "best/config.json").read_text())["step"] == best["global_step"]


@pytest.mark.eager
def test_eval_all_ckpt_scores_each_checkpoint_and_prints_classes_and_confusion(
    classifier, spam_filter, tmp_path
):
    model_dir = shutil.copytree(spam_filter, tmp_path / "model")
    shown = classifier("--do_eval", "--eval_all_ckpt", eval_file=spam_filter.parent / "dev.tsv").out
    scored = results_of(model_dir)["checkpoints"]
    assert [result["global_step"] for result in scored] == [60, 120]
    assert scored[0]["eval_loss"] != scored[1]["eval_loss"]
    assert f"best_checkpoint {max(scored, key=lambda result: result['eval_accuracy'])['path']}" in shown
    assert shown.count("spam") >= 3


@pytest.mark.slow
def test_bfloat16_on_padded_rows_gives_nearly_the_float32_loss(classifier, train_file, tmp_path):
    for precision in ("float32", "bfloat16"):
        classifier(
            train_file=train_file, model_dir=tmp_path / precision, precision=precision, summary_type="attn"
        )
    full, half = (metrics_of(tmp_path / precision)[0]["loss"] for precision in ("float32", "bfloat16"))
    assert half != full
    assert half == pytest.approx(full, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("name", METRICS)
@pytest.mark.eager
def test_each_task_trains_evaluates_and_predicts(classifier, tmp_path, name):
    data_dir = write_task(name, tmp_path / "data")
    classifier("--do_train", "--do_eval", "--do_predict", task_name=name, data_dir=data_dir)
    task, logits = find_task(name), read_logits(tmp_path / "model/predictions", name)
    truth = np.array([example.label for example in task.read(str(data_dir), "dev")])
    expected = score(logits, truth, task.labels, task.metrics)[METRICS[name]]
    assert results_of(tmp_path / "model")[METRICS[name]] == pytest.approx(expected, abs=1e-4)
    assert len(read_predictions(tmp_path / "model/predictions", name)) == 20
    assert len(list(tmp_path.glob("model/predictions/submission/*"))) == bool(task.submission)


@pytest.mark.slow
def test_several_labels_a_row_are_learnt(classifier, tmp_path):
    rows = [
        {"text": "The " + " ".join(words), "labels": words}
        for words in (["cat"], ["dog"], ["cat", "dog"], [])
    ]
    (path := tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows * 4))
    classifier(train_file=path, predict_file=path, **LEARNS)
    assert (read_logits(tmp_path / "model/predictions")[:4] > 0).tolist() == [[1, 0], [0, 1], [1, 1], [0, 0]]


@pytest.mark.slow
def test_a_number_for_a_pair_is_learnt(classifier, tmp_path):
    pairs = [("The cat", "The cat", "2.5"), ("The cat", "The dog", "0.5"), ("The dog", "The river", "-1.0")]
    path = write_rows(tmp_path / "pairs.tsv", [("sentence1", "sentence2", "score"), *pairs * 4])
    classifier(train_file=path, predict_file=path, **LEARNS)
    assert_allclose(read_logits(tmp_path / "model/predictions")[:3, 0], [2.5, 0.5, -1], atol=0.2)


@pytest.mark.slow
@pytest.mark.eager
def test_a_head_for_other_labels_is_not_reused(classifier, spam_filter, tmp_path):
    path = write_rows(tmp_path / "other.tsv", [(text, label + "my") for text, label in messages(20, 0)])
    assert "New: classification_custom." in classifier(train_file=path, init_checkpoint=spam_filter).err


@pytest.mark.slow
@pytest.mark.eager
def test_features_are_reused_only_while_content_and_settings_stay(
    classifier, spam_filter, train_file, tmp_path
):
    def predict(**flags):
        places = {"model_dir": spam_filter, "output_dir": tmp_path / "cache", "predict_dir": tmp_path}
        return classifier(predict_file=train_file, **places | flags).err

    first = predict()
    assert "predict: 20 examples." in first
    assert "were cut" not in first
    assert "Using the features" in predict()
    assert "20 of the 20 inputs" in predict(max_seq_length=5, bucket_lengths=5)
    write_rows(train_file, messages(20, 5))
    assert "Using the features" not in predict()


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["gradient", "rate"])
@pytest.mark.eager
def test_layer_decay_moves_each_part_as_documented(classifier, train_file, tmp_path, mode):
    """With a large epsilon a step is in proportion to its gradient, so both modes show as a factor."""
    start = write_pretrained(tmp_path / "start", n_layer=3)
    flags = {"init_checkpoint": start, "train_file": train_file, "train_steps": 1, "adam_epsilon": 100}
    flags |= {"layer_decay_mode": mode, "learning_rate": 1e4}
    for rate in (1.0, 0.5):
        classifier(model_dir=tmp_path / str(rate), lr_layer_decay_rate=rate, **flags)
    before, plain, decayed = map(weights_of, (start, tmp_path / "1.0", tmp_path / "0.5"))

    def factor(name):
        return np.linalg.norm(decayed[name] - before[name]) / np.linalg.norm(plain[name] - before[name])

    assert_allclose(
        [factor(f"backbone/layer_{i}/attention/value") for i in range(3)], [0.25, 0.5, 1], rtol=0.01
    )
    below = [factor("backbone/embedding"), factor("backbone/layer_0/attention/biases/content")]
    assert_allclose(below, [0.125, 0.25] if mode == "rate" else [1, 1], rtol=0.01)
    assert_allclose(decayed["classification_custom/kernel"], plain["classification_custom/kernel"], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.eager
def test_frozen_layers_stay_unchanged_and_get_no_optimizer_state(classifier, train_file, tmp_path):
    start = write_pretrained(tmp_path / "start", n_layer=4)
    classifier(
        init_checkpoint=start, train_file=train_file, freeze_layers=2, learning_rate=0.01, weight_decay=0.1
    )
    before, after = weights_of(start), weights_of(tmp_path / "model")
    saved = tf_checkpoints.read(str(tmp_path / "model/model.ckpt-2"))
    for name in before.keys() & after.keys():
        is_frozen = name.startswith(("backbone/embedding", "backbone/layer_0", "backbone/layer_1"))
        assert np.array_equal(before[name], after[name]) == is_frozen == (f"adam_m/{name}" not in saved), name


@pytest.mark.slow
@pytest.mark.eager
def test_every_flag_of_the_release_is_accepted_and_its_batch_counts_rows_a_device(
    classifier, pretrained, tmp_path
):
    flags = f"""
        --task_name=sts-b --data_dir={write_task("sts-b", tmp_path / "data")} --do_train --do_eval --do_predict
        --eval_split=dev --eval_all_ckpt --predict_dir={tmp_path}/out --predict_threshold=0 --is_regression
        --predict_ckpt={tmp_path}/model/model.ckpt-1 --cls_scope=x --use_summ_proj --num_passes=1 --nouse_tpu
        --eval_batch_size=8 --predict_batch_size=8 --train_batch_size=3 --num_core_per_host=2 --num_hosts=1
        --model_config_path={pretrained}/config.json --spiece_model_file={pretrained}/spiece.model --uncased=False
        --output_dir={tmp_path}/cache --overwrite_data --shuffle_buffer=4 --lr_layer_decay_rate=0.9 --save_steps=1
        --max_save=0 --iterations=1 --summary_type=mean --clamp_len=-1 --init=normal --min_lr_ratio=0"""
    assert "Global batch 6: 3 examples a replica" in classifier(*flags.split()).err
    assert len(read_predictions(tmp_path / "out", "sts-b")) == 20


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"eval_file": "The cat\tham\nThe dog\teggs\n"}, "file:2"),
        ({"eval_file": "text\tlabel\nThe cat\tham\nThe dog\n"}, "file:3"),
        ({"eval_file": ""}, "/file"),
        ({"model_dir": "nosuch://bucket"}, "no file system for nosuch://"),
        (
            {
                "do_train": True,
                "do_predict": True,
                "predict_file": STORED / "tokenizer.jsonl",
                "predict_ckpt": STORED / "absent",
            },
            "neither a folder",
        ),
        ({"label_column": "class"}, "class"),
        ({"init_checkpoint": STORED / "model/encoder"}, "--spiece_model_file"),
        ({"init_checkpoint": STORED / "model/encoder", "spiece_model_file": None}, "n_token is 40"),
        ({"freeze_layers": 2}, "the model has 1"),
        ({"bucket_lengths": "8,64"}, "numbers from 1 to 32"),
        ({"task_name": "sst3"}, "sst-2"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(
    classifier, pretrained, train_file, tmp_path, flags, complaint
):
    flags = dict(flags)
    if "eval_file" in flags:
        (tmp_path / "file").write_text(flags["eval_file"])
        flags["eval_file"] = tmp_path / "file"
    if "spiece_model_file" in flags:
        flags["spiece_model_file"] = pretrained / "spiece.model"
    assert complaint in classifier(train_file=train_file, expect=2, **flags).err
    assert not (tmp_path / "model").exists()


def edited_copy(model, folder, **task):
    shutil.copytree(model, folder, ignore=shutil.ignore_patterns("model.ckpt*"))
    config = json.loads((folder / "config.json").read_text())
    config["task"] = {key: value for key, value in (config["task"] | task).items() if value is not None}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


@pytest.mark.eager
def test_the_outputs_follow_the_names_of_the_labels_or_say_what_they_assume(
    classifier, spam_filter, train_file, tmp_path
):
    def predict(model, **flags):
        log = classifier(model_dir=model, predict_file=train_file, predict_dir=tmp_path, **flags).err
        return read_logits(tmp_path), log

    logits, _ = predict(spam_filter)
    assert_allclose(predict(spam_filter, labels="Spam,Ham")[0], logits[:, ::-1], atol=1e-6)
    unnamed = edited_copy(spam_filter, tmp_path / "unnamed", labels=None, task_name=None)
    assert "--labels" in classifier(model_dir=unnamed, predict_file=train_file, expect=2).err
    assumed, log = predict(unnamed, labels="good,bad")
    assert "taken to be ['good', 'bad']" in log
    assert_allclose(assumed, logits, atol=1e-6)


@pytest.mark.eager
def test_a_predict_ckpt_that_reads_texts_otherwise_is_refused(classifier, spam_filter, train_file, tmp_path):
    other = edited_copy(spam_filter, tmp_path / "other", summary_type="mean")
    flags = {"model_dir": spam_filter, "eval_file": train_file, "predict_file": train_file}
    assert (
        "differs from this task's model in summary_type"
        in classifier(predict_ckpt=other, expect=2, **flags).err
    )


@pytest.mark.eager
def test_training_on_keeps_the_summary_of_the_head(classifier, spam_filter, train_file, tmp_path):
    classifier(
        init_checkpoint=edited_copy(spam_filter, tmp_path / "mean", summary_type="mean"),
        train_file=train_file,
    )
    assert json.loads((tmp_path / "model/config.json").read_text())["task"]["summary_type"] == "mean"


def test_a_config_file_may_not_contradict_the_model(classifier, pretrained, train_file, tmp_path):
    config = json.loads((pretrained / "config.json").read_text()) | {"ff_activation": "relu"}
    (tmp_path / "config.json").write_text(json.dumps(config))
    outcome = classifier(train_file=train_file, model_config_path=tmp_path / "config.json", expect=2)
    assert "ff_activation is relu" in outcome.err


def test_anothers_config_is_not_overwritten(classifier, train_file, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = shutil.copytree(STORED / "huggingface", tmp_path / "theirs")
    assert f"{folder} holds a model" in classifier(train_file=train_file, model_dir="~/theirs", expect=2).err
    assert sorted(os.listdir(folder)) == sorted(os.listdir(STORED / "huggingface"))


def test_a_model_that_is_only_pretrained_is_not_used_to_predict(classifier, tmp_path):
    data_dir = write_task("rte", tmp_path / "data")
    assert "head is untrained" in classifier("--do_predict", task_name="rte", data_dir=data_dir, expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "data_dir", "length", "metrics"),
    [
        ("sts-b", "glue_data/STS-B", 64, {"eval_loss": 3.125561, "eval_pearsonr": -0.068}),
        ("mnli_matched", "glue_data/MNLI", 32, {"eval_loss": 1.133401, "eval_accuracy": 0.4}),
        ("imdb", "aclImdb", 256, {"eval_loss": 1.366904, "eval_accuracy": 0.496}),
        ("yelp5", "zhang/yelp_review_full_csv", 128, {"eval_loss": 2.137242, "eval_accuracy": 0.166667}),
    ],
)
def test_the_commands_of_the_release_give_its_outputs(
    xlnet_command, shared, tmp_path, name, data_dir, length, metrics
):
    recorded, data_dir = shared / "reference/commands", shared / "data" / data_dir
    model_dir = shutil.copytree(recorded / "model_dir", tmp_path / "model", copy_function=shutil.copyfile)
    model_dir.chmod(0o755)
    flags = {
        "task_name": name,
        "data_dir": data_dir,
        "max_seq_length": length,
        "is_regression": name == "sts-b",
    }
    flags |= {"spiece_model_file": shared / "data/released/xlnet_cased_L-12_H-768_A-12/spiece.model"}
    flags |= {
        "model_config_path": model_dir / "xlnet_config.json",
        "model_dir": model_dir,
        "predict_dir": tmp_path,
    }
    xlnet_command(
        "classifier", "--do_eval", "--do_predict", output_dir=tmp_path / "cache", jit_compile=False, **flags
    )

    assert {key: results_of(model_dir)[key] for key in metrics} == pytest.approx(metrics, abs=1e-5)
    order = slice(None)
    if name == "imdb":  # the release took the files in the order of a directory listing
        order = np.argsort((recorded / "imdb/rows.txt").read_text().split())
    assert_allclose(read_logits(tmp_path, name), read_logits(recorded / name, name)[order], atol=1e-4, rtol=0)
    ours, theirs = (
        np.array([row["prediction"] for row in read_predictions(f, name)])
        for f in (tmp_path, recorded / name)
    )
    if name == "sts-b":
        assert_allclose(ours.astype(float), theirs.astype(float), atol=1e-4, rtol=0)
    else:
        assert ours.tolist() == theirs[order].tolist()
