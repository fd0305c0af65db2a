"""Our outputs against those that the 2019 release computed."""

import hashlib
import json

import keras
import numpy as np
import pytest
from keras import ops

from tests.helpers.reference_cases import GRADIENT_TOLERANCE, STORED, assert_close, cases
from tests.helpers.trained_models import pretraining_task
from xlnet import Estimator, OptimizerConfig, RunConfig, Tokenizer, XLNet, engines, expand_example
from xlnet.modeling.checkpoints.release import to_release
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.modeling.masks import partial_prediction_order
from xlnet.modeling.weights import load_weights, weight_arrays
from xlnet.tasks import classification, race, squad
from xlnet.tasks.classification.labels import Labels
from xlnet.training.train_step import TrainStep


def loaded(task):
    weights = task.build("float32")
    task.warm_start(for_training=False)
    return {name: weight.variable for name, weight in weights.items()}


def computed(function, model, inputs, compiled=False):
    """JAX always compiles. TensorFlow does only where that is the point, since it takes longer."""
    engine = engines.local()
    if compiled or engine.compiles_every_shape:
        function = engine.compile(function, model.weights)
    return keras.tree.map_structure(
        np.asarray, function(keras.tree.map_structure(ops.convert_to_tensor, inputs))
    )


def assert_loss_and_gradients(case, task, variables, batch, compiled=False):
    def loss_and_gradients(batch):
        def mean_loss(_):
            loss = task.loss(batch, seed=ops.array(0))
            return (loss.total / ops.cast(loss.size, "float32"),) * 2

        return engines.local().gradients(mean_loss, ops.zeros(()), [*variables.values()], [])

    mean, _, gradients = computed(loss_and_gradients, task.model, batch, compiled)
    assert_close(mean, case["out/loss"])
    case.assert_gradients(dict(zip(variables, gradients, strict=True)))


@pytest.mark.both_engines
@cases("encoder")
def test_the_content_stream(case):
    setup, inputs = case.model_setup(), case.text_inputs()
    backbone = XLNet(setup.config, setup.options)
    load_weights(backbone, setup.start.read_weights(), source="the case", prefix="backbone/")
    if "in/mems" in case.arrays:
        inputs["memory"] = list(case["in/mems"])
    outputs = computed(backbone, backbone, inputs)
    is_real = inputs["padding_mask"]
    assert_close(outputs["hidden"][is_real], case["out/hidden"][is_real])
    if "out/new_mems" in case.arrays:
        is_real = outputs["memory_mask"]
        assert_close(np.stack(outputs["memory"])[:, is_real], case["out/new_mems"][:, is_real])


def pretraining_example(case):
    token_ids = case["in/input_ids"].astype("int32")
    is_target = (case["in/is_masked"] > 0) & ~np.isin(token_ids, [3, 4])
    targets = np.full(case["in/target"].shape, -1, "int32")
    for row, marks in zip(targets, is_target, strict=True):
        row[: marks.sum()] = np.flatnonzero(marks)
    order, segment_ids = case["in/order"].astype("int32"), case["in/segment_ids"].astype("int32")
    return {"token_ids": token_ids, "segment_ids": segment_ids, "order": order, "targets": targets}


@pytest.mark.both_engines
@cases("pretrain")
def test_an_order_and_targets_expand_to_the_masks_of_the_release(case):
    expanded = expand_example(pretraining_example(case), reuse_len=case.settings["reuse_len"])
    for name in ("perm_mask", "target_mapping", "target", "target_mask"):
        np.testing.assert_array_equal(expanded[name], case[f"in/{name}"])


@pytest.mark.both_engines
@cases("pretrain")
def test_both_streams_the_loss_the_gradients_and_the_new_memory(case):
    task = pretraining_task(case.model_setup())
    variables = loaded(task)
    rows = np.arange(len(case["in/input_ids"]))
    if case.settings["bi_data"]:
        rows = rows.reshape(2, -1).T.ravel()  # its second half is reversed, and our odd rows
    batch = {name: array[rows] for name, array in pretraining_example(case).items()}
    batch["follows_last_step"] = np.ones(len(rows), bool)
    memory = case["in/mems"][:, rows]
    state = {f"memory_{i}": layer for i, layer in enumerate(memory)}
    state["memory_mask"] = np.ones(memory.shape[1:3], "float32")

    is_real = case["in/target_mask"][rows] > 0
    outputs, new_state = computed(task.forward, task.model, batch | state)
    losses = outputs["losses"]
    assert_close(losses[is_real], case["out/token_loss"][rows][is_real])
    assert_close(
        np.stack([new_state[f"memory_{i}"] for i in range(len(memory))]), case["out/new_mems"][:, rows]
    )
    inputs = {name: batch[name] for name in ("token_ids", "segment_ids")}
    inputs["order"] = partial_prediction_order(batch["token_ids"], batch["order"], batch["targets"])
    inputs |= {"positions": np.maximum(batch["targets"], 0), "memory": list(memory)}
    outputs = computed(task.model, task.model, inputs)
    assert_close(outputs["hidden"][is_real], case["out/query_hidden"][rows][is_real])
    assert_loss_and_gradients(case, task, variables, batch | state, compiled=case.settings["bi_data"])


def classification_task(case):
    settings = case.settings
    names = tuple(map(str, range(settings.get("n_class", 0))))
    labels = Labels("classes", names) if names else Labels("regression")
    batch = case.text_inputs() | {"label": case["in/label_ids"].astype("float32")}
    batch["index"] = np.arange(len(batch["label"]), dtype="int32")
    task = classification.Task(setup=case.model_setup(), labels=labels, **case.fields_of(classification.Task))
    return task, batch


@pytest.mark.both_engines
@cases("classifier", "regression")
def test_the_summaries_and_the_classification_and_regression_heads(case):
    task, batch = classification_task(case)
    variables = loaded(task)
    logits = computed(task.infer, task.model, batch)["logits"]
    assert_close(logits.reshape(case["out/logits"].shape), case["out/logits"])
    assert_loss_and_gradients(case, task, variables, batch)


@pytest.mark.both_engines
@cases("race")
def test_the_multiple_choice_head(case):
    task = race.Task(setup=case.model_setup(), **case.fields_of(race.Task))
    batch = case.text_inputs() | dict.fromkeys(
        ("label", "index", "level"), case["in/label_ids"].astype("int32")
    )
    variables = loaded(task)
    assert_close(computed(task.infer, task.model, batch)["logits"], case["out/logits"])
    assert_loss_and_gradients(case, task, variables, batch)


@pytest.mark.both_engines
@cases("squad")
def test_the_span_head_and_its_beam(case):
    task = squad.Task(setup=case.model_setup(), **case.fields_of(squad.Task))
    names = {"start": "start_positions", "end": "end_positions"}
    batch = case.text_inputs() | {
        ours: case[f"in/{theirs}"].astype("int32") for ours, theirs in names.items()
    }
    batch["is_impossible"] = case["in/is_impossible"].astype("float32")
    variables = loaded(task)
    predicted = computed(task.infer, task.model, batch)
    for name in predicted:
        assert_close(predicted[name].reshape(case[f"out/{name}"].shape), case[f"out/{name}"], name=name)
    outputs, allowed = computed(task.model, task.model, batch), case["in/p_mask"] == 0
    assert_close(outputs["start_log_probs"][allowed], case["out/start_log_probs"][allowed])
    assert_close(outputs["end_log_probs"][:, 0][allowed], case["out/end_log_probs"][allowed])
    assert_loss_and_gradients(case, task, variables, batch)


@pytest.mark.slow
@pytest.mark.both_engines
@cases("optimizer")
def test_the_updates_and_the_schedules(case):
    task, batch = classification_task(case)
    optimizer = OptimizerConfig(**case.fields_of(OptimizerConfig))
    run = Estimator(task, RunConfig(num_core_per_host=1, jit_compile=bool(optimizer.weight_decay))).run
    train_step = TrainStep(task, optimizer, run, len(batch["label"]))
    task.warm_start(for_training=False)
    steps = range(len(case["steps/loss"]))
    results = [train_step(iter([batch]), step)[0] for step in steps]
    assert_close([result.loss for result in results], case["steps/loss"])
    assert_close([result.grad_norm for result in results], case["steps/grad_norm"], GRADIENT_TOLERANCE)
    np.testing.assert_allclose(
        [optimizer.learning_rate_at(step) for step in steps], case["steps/learning_rate"], rtol=1e-5
    )
    weights = to_release(weight_arrays(task.model))
    assert weights.keys() == case.under("final/").keys()
    for name, expected in case.under("final/").items():
        assert_close(weights[name], expected, name=name)


@pytest.mark.parametrize("name", ["pretrain", "optimizer_adam_weight_decay"])
def test_the_weights_that_are_kept_for_machines_without_tensorflow_are_the_checkpoints(name):
    folder = STORED / "model" / name
    np.testing.assert_equal(dict(np.load(folder / "weights.npz")), open_model(str(folder)).read_weights())


WHOLE_FILES = {
    "enwiki/dev.txt": (237_533, "bcff5363fe31a51cd87f796b6a99591530d60c332f0283009a1bbd4cbef439ae"),
    "imdb/reviews.txt": (1_481_294, "cd3de405d50f763e8b9a42145635591a63dd4066d52742b36b9d70256e0e915b"),
}
ENCODERS = {
    "one by one": lambda tokenizer, texts: [tokenizer.encode(text) for text in texts],
    "batch": lambda tokenizer, texts: tokenizer.encode_batch(texts),
    "with offsets": lambda tokenizer, texts: [tokenizer.encode_with_offsets(text)[0] for text in texts],
    "in-graph": lambda tokenizer, texts: tokenizer.in_graph()(texts).to_list(),
}


def released_tokenizer(shared, uncased=False):
    return Tokenizer.from_file(
        str(shared / "data/released/xlnet_cased_L-12_H-768_A-12/spiece.model"), uncased
    )


@pytest.mark.parametrize("encoder", ENCODERS)
@pytest.mark.parametrize("case", ["cased", "uncased"])
def test_the_tokenizer_gives_the_ids_of_the_release(shared, case, encoder):
    rows = [json.loads(line) for line in (STORED / "tokenizer.jsonl").read_bytes().splitlines()]
    tokenizer = released_tokenizer(shared, uncased=case == "uncased")
    assert ENCODERS[encoder](tokenizer, [row["text"] for row in rows]) == [row[case] for row in rows]


@pytest.mark.parametrize("encoder", ["batch", "in-graph"])
@pytest.mark.parametrize("name", WHOLE_FILES)
def test_whole_files_get_the_ids_of_the_release(shared, name, encoder):
    lines = (shared / "data/corpus" / name).read_bytes().decode().removesuffix("\n").split("\n")
    rows = ENCODERS[encoder](released_tokenizer(shared), lines)
    listing = "".join(" ".join(map(str, ids)) + "\n" for ids in rows)
    assert (sum(map(len, rows)), hashlib.sha256(listing.encode()).hexdigest()) == WHOLE_FILES[name]
