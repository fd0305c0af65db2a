import shutil

import keras
import numpy as np
import pytest

from tests.helpers.models import random_ids, tiny_backbone, tiny_config
from tests.helpers.reference_cases import STORED
from tests.helpers.stored_models import edit_json, write_random_base
from xlnet import InputError, XLNet, tf_checkpoints
from xlnet.modeling.checkpoints.native import ModelDescription, write_model
from xlnet.modeling.checkpoints.release import from_release, is_weight, to_release
from xlnet.modeling.checkpoints.storage import open_model
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.language_model import PermutationLanguageModel
from xlnet.modeling.weights import load_weights, named_weights, weight_arrays


@pytest.fixture
def release(tmp_path):
    return shutil.copytree(STORED / "model/pretrain", tmp_path / "release")


@pytest.mark.parametrize("untie_r", [False, True])
@pytest.mark.parametrize("place", ["{}/model", "ram://storage/model"])
def test_a_model_folder_gives_back_the_same_model(tmp_path, place, untie_r):
    backbone, folder = tiny_backbone(tiny_config(untie_r=untie_r, clamp_len=3)), place.format(tmp_path)
    write_model(folder, ModelDescription(backbone.config), weight_arrays(backbone, "backbone/"))
    inputs = {"token_ids": random_ids(2, 6)}
    np.testing.assert_array_equal(XLNet.from_pretrained(folder)(inputs)["hidden"], backbone(inputs)["hidden"])


@pytest.mark.parametrize("ending", ["", "/xlnet_model.ckpt", "/xlnet_model.ckpt.index", "/latest"])
def test_a_release_checkpoint_is_found_by_any_of_its_names(release, ending):
    expected = tf_checkpoints.read(f"{release}/xlnet_model.ckpt")[
        "model/transformer/word_embedding/lookup_table"
    ]
    np.testing.assert_array_equal(XLNet.from_pretrained(f"{release}{ending}").embedding, expected)


@pytest.mark.parametrize("folder", sorted((STORED / "model").iterdir()), ids=lambda folder: folder.name)
def test_the_names_of_the_release_translate_both_ways(folder):
    arrays = tf_checkpoints.read(f"{folder}/xlnet_model.ckpt", is_weight)
    np.testing.assert_equal(to_release(from_release(arrays)), arrays)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"n_layer": 1}, "backbone/layer_1"),
        ({"n_layer": 3}, "backbone/layer_2"),
        ({"d_inner": 32}, r"\[16, 24\].*\[16, 32\]"),
        ({"untie_r": False}, "backbone/layer_0/attention/biases"),
        ({"d_model": None}, "xlnet_config.json.*d_model.*None"),
    ],
)
def test_every_weight_is_accounted_for(release, change, complaint):
    edit_json(release / "xlnet_config.json", **change)
    with pytest.raises(InputError, match=complaint):
        XLNet.from_pretrained(str(release))


@pytest.mark.parametrize("part", ["index", "data-00000-of-00001"])
@pytest.mark.parametrize("damage", ["cut", "flipped", "empty"])
def test_a_damaged_checkpoint_is_refused(release, part, damage):
    path = release / f"xlnet_model.ckpt.{part}"
    content = path.read_bytes()
    path.write_bytes(
        {"cut": content[:900], "flipped": content[:500] + b"?!" + content[502:], "empty": b""}[damage]
    )
    with pytest.raises(InputError, match=r"xlnet_model\.ckpt"):
        XLNet.from_pretrained(str(release))


def test_a_folder_without_a_model_or_a_config_says_what_is_missing(release, tmp_path):
    with pytest.raises(InputError, match=r"holds no model.*It has: release"):
        XLNet.from_pretrained(str(tmp_path))
    (release / "xlnet_config.json").unlink()
    with pytest.raises(InputError, match=r"no xlnet_config\.json"):
        XLNet.from_pretrained(str(release))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"format_version": 2}, "version 2"),
        ({"step": "7"}, "step"),
        ({"task": None}, "task"),
        ({"tokenizer": {"uncased": 1}}, "tokenizer"),
        ({"tokenizer": {"lower": True}}, "lower"),
        ({"\ud800": 1, "task": 1}, ""),
    ],
)
def test_a_newer_format_or_invalid_metadata_is_refused(tmp_path, change, named):
    write_model(str(tmp_path), ModelDescription(tiny_config()), {})
    edit_json(tmp_path / "config.json", **change)
    with pytest.raises(InputError, match=rf"config\.json.*{named}"):
        XLNet.from_pretrained(str(tmp_path))


def test_weights_are_named_by_their_place_in_any_layer_tree():
    def dense(name):
        layer = keras.layers.Dense(1, use_bias=False, name=name)
        layer.build((None, 1))
        return layer

    head = keras.Layer(name="head")
    head.plain, head._private = dense("a"), dense("b")
    head.listed, head.nested, head.shared = [dense("c")], {"key": (dense("d"),)}, head.plain
    assert list(named_weights(head, "head/")) == [f"head/{name}/kernel" for name in "abcd"]


def test_the_config_that_transformers_leaves_in_a_released_folder_is_passed_over(release):
    expected = open_model(str(release)).description
    shutil.copy(STORED / "huggingface/config.json", release)
    (release / "pytorch_model.bin").touch()
    assert open_model(str(release)).description == expected


@pytest.mark.slow
def test_a_checkpoint_shaped_like_the_released_base_loads_with_nothing_left_over(shared, tmp_path):
    shapes = write_random_base(shared, tmp_path)
    assert len(shapes) == 164
    stored = open_model(str(tmp_path))
    assert stored.description.config == XLNetConfig.base()
    model = PermutationLanguageModel(XLNet(stored.require_config(), XLNetOptions(init="uniform")))
    weights = stored.read_weights()
    tf_checkpoints.remove(stored.path)  # half a gigabyte, which pytest would keep
    assert weights.keys() == named_weights(model).keys()
    load_weights(model, dict(weights), source=stored.path)
    np.testing.assert_array_equal(model.backbone.embedding, weights["backbone/embedding"])
