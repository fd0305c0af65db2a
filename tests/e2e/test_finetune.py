"""`xlnet.finetune`: the scripts' call, for every task and for a user's own."""

import dataclasses
import json

import keras
import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from keras import ops

import xlnet
from tests.helpers.docs import own_task
from tests.helpers.finetuning_runs import QUICK
from tests.helpers.pretraining_runs import weights_of
from tests.helpers.squad_files import write_json_lines
from xlnet.tasks import classification, race, squad, tagging
from xlnet.tasks.finetuning import IMPORTED_CLASSES

ANIMALS = ("cat", "dog") * 5
ROWS = {
    "classification": [{"text": f"The {each} sat {i}.", "label": each} for i, each in enumerate(ANIMALS)],
    "squad": [
        {
            "question": "Who?",
            "context": f"The {each} sat {i}.",
            "answers": [{"text": each, "answer_start": 4}],
        }
        for i, each in enumerate(ANIMALS)
    ],
    "race": [
        {"passage": f"The {each} sat {i}.", "question": "Who?", "options": ["cat", "dog"], "answer": each}
        for i, each in enumerate(ANIMALS)
    ],
    "tagging": [
        {"tokens": ["The", each, str(i)], "tags": ["O", "B-PET", "O"]} for i, each in enumerate(ANIMALS)
    ],
}
SCRIPTS = {"classification": "classifier", "squad": "squad", "race": "race", "tagging": "tagger"}
READERS = {"classification": classification, "squad": squad, "race": race, "tagging": tagging}
RUN = {"train_steps": 2, "iterations": 1, "learning_rate": 0.01, "train_batch_size": 4}
KEYWORDS = QUICK | RUN | {"bucket_lengths": [32]}


@pytest.mark.slow
@pytest.mark.eager
@pytest.mark.parametrize("task", ROWS)
def test_it_trains_scores_and_predicts_as_the_script_does(task, xlnet_command, pretrained, tmp_path):
    path, folder = write_json_lines(tmp_path / "rows.jsonl", ROWS[task]), tmp_path / "python"
    files = {"eval_file": path, "predict_file": path}
    flags = QUICK | RUN | files | {"init_checkpoint": pretrained, "train_file": path}
    xlnet_command(SCRIPTS[task], **flags, model_dir=tmp_path / "script")
    model = xlnet.finetune(pretrained, path, task=task, model_dir=folder, **KEYWORDS | files)

    np.testing.assert_equal(weights_of(folder), weights_of(tmp_path / "script"))
    written = sorted((folder / "predictions").iterdir())
    assert written
    for file in written:
        assert file.read_bytes() == (tmp_path / "script/predictions" / file.name).read_bytes()
    assert (
        model.metrics == xlnet.load(folder).metrics == json.loads((folder / "eval_results.json").read_text())
    )
    assert [row["step"] for row in model.history] == [1, 2]

    numbers = {name: value for name, value in model.metrics.items() if isinstance(value, float)}
    for data in (path, pd.DataFrame(ROWS[task]), READERS[task].read(path)):
        scores = model.evaluate(data)
        assert scores.keys() == model.metrics.keys()
        assert {name: scores[name] for name in numbers} == pytest.approx(numbers, abs=1e-4)
    assert len(model.predict(pd.DataFrame(ROWS[task]))) == len(ANIMALS)


@pytest.mark.eager
def test_a_split_of_a_data_frame_is_scored_and_later_files_are_read_alike(pretrained, tmp_path):
    frame = pd.DataFrame(ROWS["classification"]).rename(columns={"label": "pet"}).assign(label="x")
    model = xlnet.finetune(
        pretrained, frame, model_dir=tmp_path, label_column="pet", validation_split=0.2, **KEYWORDS
    )
    assert sum(each["support"] for each in model.metrics["per_class"].values()) == 2
    assert sum(each["support"] for each in model.evaluate(frame)["per_class"].values()) == 10


@pytest.mark.eager
def test_named_labels_count_for_a_dataset_too(pretrained, tmp_path):
    data = classification.Dataset(["The cat.", "A dog."] * 4, ["cat", "dog"] * 4)
    model = xlnet.finetune(pretrained, data, model_dir=tmp_path / "a", labels=["dog", "cat"], **KEYWORDS)
    assert list(model.predict("A cat.").probabilities) == ["dog", "cat"]
    assert data.labels.names == ("cat", "dog")
    tagged = tagging.Dataset([{"tokens": ["A", "cat"], "tags": ["O", "B-PET"]}])
    with pytest.raises(xlnet.InputError, match="`labels` to the Dataset"):
        xlnet.finetune(pretrained, tagged, task="tagging", model_dir=tmp_path / "b", labels=["B-PET", "O"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rat": 1}, "Did you mean `learning_rate`"),
        ({"task": "squad", "stride": 1}, "Did you mean `doc_stride`"),
        ({"task": "ner"}, "classification, race, squad, tagging"),
        ({"train_batch_size": 0}, "`train_batch_size=0` must be at least 1"),
    ],
)
def test_a_wrong_keyword_is_refused_at_once(settings, message, tmp_path):
    with pytest.raises(xlnet.InputError, match=message):
        xlnet.finetune("absent", "absent.csv", model_dir=tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()


@pytest.mark.eager
def test_the_result_keeps_the_settings_that_no_folder_stores(pretrained, tmp_path):
    frame = pd.DataFrame(ROWS["classification"][:3])
    settings = KEYWORDS | {"labels": "dog,cat", "bucket_lengths": 32, "predict_threshold": -50}
    model = xlnet.finetune(pretrained, frame, model_dir=tmp_path, eval_file=frame, **settings)
    assert [each.label for each in model.predict(frame)] == ["cat"] * 3
    assert model.evaluate(frame)["eval_accuracy"] == model.metrics["eval_accuracy"] == 2 / 3


@pytest.mark.eager
def test_a_subclass_of_a_built_in_task_loads_as_itself(pretrained, tmp_path):
    class Contrary(classification.Task):
        def infer(self, batch):
            return {"logits": -self.model(batch)}

    model = xlnet.finetune(
        pretrained, pd.DataFrame(ROWS["classification"]), task=Contrary, model_dir=tmp_path, **KEYWORDS
    )
    plain = xlnet.load(tmp_path, task=classification.Task).predict("The cat.").logits
    assert (
        xlnet.load(tmp_path).predict("The cat.").logits
        == model.predict("The cat.").logits
        == [-x for x in plain]
    )


@pytest.mark.slow
@pytest.mark.eager
def test_a_reader_scores_the_checkpoint_that_it_is_to_predict_with(pretrained, tmp_path):
    settings = KEYWORDS | {"task": "squad", "model_dir": tmp_path}
    xlnet.finetune(pretrained, ROWS["squad"], save_steps=1, **settings)
    model = xlnet.finetune(None, eval_file=ROWS["squad"], predict_ckpt=tmp_path / "model.ckpt-1", **settings)
    assert model.metrics["global_step"] == model.evaluate(ROWS["squad"])["global_step"] == 1


def test_settings_are_frozen(pretrained, tmp_path):
    for task in (squad.Task.from_pretrained(pretrained), own_task(tmp_path).from_pretrained(pretrained)):
        with pytest.raises(dataclasses.FrozenInstanceError, match="max_seq_length"):
            task.max_seq_length = 9


def scaled_length_task():
    @dataclasses.dataclass(kw_only=True, eq=False)
    class ScaledLength(xlnet.FineTuningTask):
        """Its outputs depend on features of each shape."""

        feature_specs = {
            "scale": keras.KerasTensor([], "float32"),
            "shift": keras.KerasTensor([2], "float32"),
            "weights": keras.KerasTensor([None], "float32"),
        }
        metric_directions = {"eval_sq_diff": "min"}

        def build_head(self):
            return keras.layers.Dense(1)

        def features(self, text):
            inputs = self.pack(text)
            weights = [0.25] * len(inputs["token_ids"])
            return inputs | {"scale": len(text) / 10, "shift": [0.5, len(text)], "weights": weights}

        def infer(self, batch, seed=None):
            total = ops.sum(self.model(batch, seed=seed)[..., 0] * batch["weights"], axis=1)
            return {"logits": total * batch["scale"] + ops.sum(batch["shift"], axis=1)}

        def loss(self, batch, seed):
            return ops.sum(ops.square(self.infer(batch, seed)["logits"])), ops.size(batch["scale"])

        def metrics(self, texts, outputs):
            return {"eval_sq_diff": float(np.mean(outputs["logits"] ** 2))}

    return ScaledLength


@pytest.mark.eager
def test_a_users_task_keeps_its_best_model_and_loads_once_its_class_is_imported(pretrained, tmp_path):
    texts, task = [f"The cat sat{'.' * i}" for i in range(8)], scaled_length_task()
    settings = KEYWORDS | {"train_steps": 3, "eval_steps": 1, "metric_for_best_model": "sq_diff"}
    model = xlnet.finetune(pretrained, texts, task=task, model_dir=tmp_path, eval_file=texts, **settings)
    scores = [
        json.loads(line)["eval_sq_diff"]
        for line in (tmp_path / "eval/metrics.jsonl").read_text().splitlines()
    ]
    assert model.metrics["eval_sq_diff"] == min(scores) < max(scores)
    assert model.evaluate(texts) == pytest.approx(model.metrics, rel=1e-5)

    assert len(model.predict(texts[:3])) == 3
    del IMPORTED_CLASSES[task.__module__, task.__name__]
    with pytest.raises(xlnet.InputError, match="Import the class ScaledLength"):
        xlnet.load(tmp_path).predict(texts)
    assert len(xlnet.load(tmp_path, task=task).predict(texts)) == len(texts)
    with pytest.raises(xlnet.InputError, match="`infer` reads 'weights'"):
        model.export(tmp_path / "export")
    scaled_length_task()
    assert len(xlnet.load(tmp_path).predict(texts)) == len(texts)


def test_a_metric_of_unknown_direction_is_refused_before_training(pretrained, tmp_path):
    task = scaled_length_task()
    task.metric_directions = {}
    with pytest.raises(xlnet.InputError, match=r'metric_directions = ."eval_sq_diff"'):
        xlnet.finetune(
            pretrained,
            ["a"],
            task=task,
            model_dir=tmp_path,
            eval_file=["b"],
            metric_for_best_model="eval_sq_diff",
        )
    assert not any(tmp_path.iterdir())


@pytest.mark.slow
def test_a_users_task_exports_with_its_head(pretrained, tmp_path):
    (path := tmp_path / "texts.txt").write_text("The cat sat.\nThe dog ran.\n")
    capitals = own_task(tmp_path)
    model = xlnet.finetune(pretrained, path, task=capitals, model_dir=tmp_path / "model", **KEYWORDS)
    model.export(tmp_path / "export")
    estimator = xlnet.Estimator.from_model_dir(tmp_path / "model")
    assert model.predict("the cat.") == estimator.predict(estimator.task.input(["the cat."], batch_size=1))[0]

    inputs = {name: tf.constant([ids]) for name, ids in estimator.task.pack("the cat.").items()}
    inputs["padding_mask"] = tf.ones_like(inputs["token_ids"])
    served = tf.saved_model.load(tmp_path / "export").signatures["ids"](**inputs)
    np.testing.assert_allclose(served["logits"], estimator.task.infer(inputs)["logits"], atol=1e-5)
