import fnmatch
import json
import shutil

import huggingface_hub
import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

import xlnet
from tests.helpers.published_models import legacy_file, write_modules, zip_file
from tests.helpers.reference_cases import STORED, assert_close
from tests.helpers.stored_models import RELEASED_BASE, assert_same_weights, edit_json
from tests.helpers.vocabularies import small_vocabulary
from xlnet import InputError, Tokenizer, XLNet
from xlnet.modeling.checkpoints.storage import open_model, read_description
from xlnet.modeling.config import XLNetConfig

REFERENCE = STORED / "huggingface"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(REFERENCE, tmp_path / "model")


@pytest.fixture(autouse=True)
def hub(monkeypatch, tmp_path):
    """Stands in for the hub: a test fills `repositories`, and finds what was fetched in `cache`."""

    class Hub:
        repositories, cache, asked = {}, tmp_path / "cache", []

    def snapshot_download(repo_id, allow_patterns, revision=None):
        Hub.asked.append(repo_id)
        if not (source := Hub.repositories.get(f"{repo_id}@{revision}" if revision else repo_id)):
            raise OSError("404 Client Error.\nRepository Not Found")
        Hub.cache.mkdir(exist_ok=True)
        for path in source.rglob("*.*"):
            name = path.relative_to(source)
            if any(fnmatch.fnmatch(name, pattern) for pattern in allow_patterns):
                (Hub.cache / name).parent.mkdir(exist_ok=True)
                shutil.copy(path, Hub.cache / name)
        return str(Hub.cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    monkeypatch.chdir(tmp_path)
    return Hub


def rewrite(folder, change):
    path = folder / "model.safetensors"
    safetensors.numpy.save_file(change(safetensors.numpy.load(path.read_bytes())), path)


@pytest.mark.parametrize("absent", ["model.safetensors", "tf_model.h5"])
def test_either_weights_file_gives_the_outputs_of_transformers(folder, absent):
    (folder / absent).unlink()
    arrays = np.load(folder / "arrays.npz")
    padding_mask = arrays["in/input_mask"] == 0
    inputs = {
        "token_ids": arrays["in/input_ids"],
        "segment_ids": arrays["in/segment_ids"],
        "padding_mask": padding_mask,
    }
    assert_close(
        XLNet.from_pretrained(folder)(inputs)["hidden"].numpy()[padding_mask],
        arrays["out/hidden"][padding_mask],
    )
    assert_same_weights(folder, STORED / "model/pretrain")


def test_a_weights_file_may_be_named_itself():
    assert open_model(f"{REFERENCE}/tf_model.h5").path.endswith("tf_model.h5")
    assert open_model(str(REFERENCE)).path.endswith("model.safetensors")


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_sixteen_bit_weights_are_widened(folder, dtype):
    rewrite(folder, lambda arrays: {name: array.astype(dtype) for name, array in arrays.items()})
    weights = open_model(str(folder)).read_weights()
    for name, array in open_model(str(REFERENCE)).read_weights().items():
        np.testing.assert_array_equal(weights[name], array.astype(dtype).astype("float32"), strict=True)


def test_shards_are_joined_and_a_missing_one_is_named(folder):
    arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "model.safetensors").unlink()
    shards = {name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(arrays)}
    for shard in set(shards.values()):
        safetensors.numpy.save_file({n: a for n, a in arrays.items() if shards[n] == shard}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    assert_same_weights(folder, REFERENCE)
    (folder / "model-00002-of-00002.safetensors").unlink()
    with pytest.raises(InputError, match=r"00002-of-00002\.safetensors"):
        XLNet.from_pretrained(folder)


def test_a_model_without_a_head_has_no_prefix(folder):
    rewrite(folder, lambda arrays: {name.removeprefix("transformer."): a for name, a in arrays.items()})
    assert_same_weights(folder, REFERENCE)


def test_an_unknown_weight_is_reported_in_a_head_and_refused_in_the_backbone(folder, caplog):
    rewrite(folder, lambda arrays: arrays | {"qa_outputs.bias": np.ones(2, "float32")})
    XLNet.from_pretrained(folder)
    assert "qa_outputs" in caplog.text
    rewrite(folder, lambda arrays: arrays | {"transformer.layer.0.adapter.weight": np.ones(2, "float32")})
    with pytest.raises(InputError, match="backbone/layer/0/adapter"):
        XLNet.from_pretrained(folder)


def test_an_output_table_of_its_own_does_not_pass_for_our_language_model(folder, caplog):
    rewrite(folder, lambda arrays: arrays | {"lm_loss.weight": np.ones((40, 16), "float32")})
    weights = open_model(str(folder)).read_weights()
    assert {"lm_loss/weight", "lm_loss/bias"} == weights.keys() & {
        "lm_loss/weight",
        "lm_loss/bias",
        "lm/bias",
    }
    assert "output table" in caplog.text


@pytest.mark.parametrize("name", ["model.safetensors", "tf_model.h5"])
@pytest.mark.parametrize("size", [0, 100, 20_000])
def test_a_cut_file_is_refused(folder, name, size):
    (folder / name).write_bytes((folder / name).read_bytes()[:size])
    with pytest.raises(InputError, match=name):
        XLNet.from_pretrained(folder / name)


@pytest.mark.parametrize("name", ["model", "model/pytorch_model.bin", "hf://someone/model"])
def test_pytorchs_file_is_read(folder, hub, name):
    hub.repositories["someone/model"] = folder
    arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "pytorch_model.bin").write_bytes(zip_file(arrays))
    (folder / "tf_model.h5").unlink()
    (folder / "model.safetensors").unlink()
    assert_same_weights(name, REFERENCE)


def test_the_hub_gives_pytorchs_shards_an_adapter_and_modules_at_a_revision(folder, hub):
    hub.repositories["someone/model@refs/pr/1"] = folder
    arrays = safetensors.numpy.load((folder / "model.safetensors").read_bytes())
    (folder / "tf_model.h5").unlink()
    (folder / "model.safetensors").unlink()
    shards = {name: f"pytorch_model-0000{1 + i % 2}-of-00002.bin" for i, name in enumerate(arrays)}
    for shard in set(shards.values()):
        (folder / shard).write_bytes(legacy_file({n: a for n, a in arrays.items() if shards[n] == shard}))
    (folder / "pytorch_model.bin.index.json").write_text(json.dumps({"weight_map": shards}))
    (folder / "adapter_config.json").write_text("{}")
    (folder / "adapter_model.bin").write_bytes(zip_file({"base_model.model.lm_loss.bias": np.ones(40, "f4")}))
    write_modules(folder, "max")
    for name in ("hf://someone/model@refs/pr/1", "someone/model@refs/pr/1"):
        stored = open_model(name)
        assert stored.description.task["embedding"]["pooling"] == "max"
        np.testing.assert_equal(
            stored.read_weights(), open_model(str(REFERENCE)).read_weights() | {"lm/bias": np.ones(40)}
        )
    with pytest.raises(InputError, match="someone/model@v2 can't be fetched"):
        open_model("hf://someone/model@v2")


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"model_type": "bert"}, "'bert'"),
        ({"ff_activation": "silu"}, "'silu'"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ({"bi_data": True}, "bi_data"),
        ({"architectures": 3}, "architectures"),
        ({"architectures": ["XLNetForSequenceClassification"], "id2label": {"1": "a"}}, "id2label"),
    ],
)
def test_a_config_that_we_cannot_follow_is_refused(folder, change, complaint):
    edit_json(folder / "config.json", **change)
    with pytest.raises(InputError, match=complaint):
        open_model(str(folder))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, {"problem": "classes"}),
        ({"id2label": {"0": "LABEL_0", "1": "LABEL_1"}}, {"problem": "classes"}),
        ({"id2label": {"1": "spam", "0": "ham"}}, {"problem": "classes", "labels": ["ham", "spam"]}),
        ({"problem_type": "multi_label_classification"}, {"problem": "multi_label"}),
        (
            {"id2label": {"0": "LABEL_0"}},
            {"problem": "regression", "head": "regression_huggingface", "labels": []},
        ),
    ],
)
def test_a_classifier_brings_its_task(folder, settings, expected):
    edit_json(folder / "config.json", architectures=["XLNetForSequenceClassification"], **settings)
    kernel = np.arange(32, dtype="float32").reshape(2, 16)
    rewrite(folder, lambda arrays: arrays | {"logits_proj.weight": kernel})
    stored = open_model(str(folder))
    usual = {
        "kind": "classification",
        "head": "classification_huggingface",
        "summary_type": "last",
        "use_summ_proj": True,
    }
    assert stored.description.task == usual | expected
    np.testing.assert_array_equal(
        stored.read_weights()[stored.description.task["head"] + "/kernel"], kernel.T
    )


def test_a_summary_that_we_lack_leaves_only_the_backbone(folder):
    edit_json(folder / "config.json", architectures=["XLNetForMultipleChoice"], summary_use_proj=False)
    with pytest.raises(InputError, match="summary_activation 'tanh'"):
        xlnet.load(folder).predict("A text.")


def test_the_tokenizer_comes_with_its_settings(folder):
    (folder / "spiece.model").write_bytes(small_vocabulary())
    (folder / "tokenizer_config.json").write_text('{"do_lower_case": true, "keep_accents": true}')
    description = open_model(str(folder)).description
    assert description.vocabulary == small_vocabulary()
    assert description.tokenizer == {"uncased": True, "keep_accents": True}
    edit_json(folder / "tokenizer_config.json", do_lower_case="yes")
    with pytest.raises(InputError, match=r"tokenizer_config\.json.*do_lower_case"):
        open_model(str(folder))


def test_a_tokenizer_of_another_kind_gets_advice(folder, caplog):
    (folder / "tokenizer.json").write_text('{"model": {"type": "BPE", "vocab": {"a": 0}}}')
    assert open_model(str(folder)).description.vocabulary is None
    assert "spiece_model_file" in caplog.text


@pytest.mark.slow
def test_the_published_config_and_tokenizer_json_mean_the_released_ones(shared, folder):
    published = shared / "data/released/hf-xlnet-base-cased"
    config = read_description(f"{published}/config.json").config
    assert vars(config) == vars(XLNetConfig.base()) | {"ff_activation": "gelu_exact"}
    shutil.copy(published / "tokenizer.json", folder)
    rebuilt = Tokenizer(open_model(str(folder)).description.vocabulary)
    released = Tokenizer.from_file(shared / RELEASED_BASE / "spiece.model")
    texts = [json.loads(line)["text"] for line in (STORED / "tokenizer.jsonl").read_bytes().splitlines()]
    texts += (shared / "data/corpus/enwiki/dev.txt").read_text().split("\n")
    assert rebuilt.encode_batch(texts) == released.encode_batch(texts)


@pytest.mark.parametrize("name", ["xlnet-tiny", "xlnet/xlnet-tiny", "hf://xlnet/xlnet-tiny"])
@pytest.mark.parametrize("weights", ["model.safetensors", "tf_model.h5"])
def test_a_hub_name_fetches_only_what_is_needed(folder, hub, tmp_path, name, weights):
    (tmp_path / "xlnet").mkdir()  # as in a checkout
    hub.repositories["xlnet/xlnet-tiny"] = folder
    for other in ("pytorch_model.bin", "tokenizer.json", "spiece.model"):
        (folder / other).touch()
    if weights == "tf_model.h5":
        (folder / "model.safetensors").unlink()
    assert_same_weights(name, REFERENCE)
    assert {path.name for path in hub.cache.iterdir()} == {"config.json", "spiece.model", weights}


def test_the_weights_of_another_kind_of_model_are_not_fetched(folder, hub):
    hub.repositories["someone/bert"] = folder
    edit_json(folder / "config.json", model_type="bert")
    with pytest.raises(InputError, match=r"someone/bert .*'bert'"):
        open_model("someone/bert")
    assert [path.name for path in hub.cache.iterdir()] == ["config.json"]


@pytest.mark.parametrize(
    "path", ["modl", "model/typo", "./a/b", "a/b/c", "modl/model.ckpt-5", "modl/latest", "a/b/"]
)
def test_a_mistyped_path_never_reaches_the_hub(folder, hub, path):
    with pytest.raises(InputError, match=r"neither a folder nor a checkpoint|holds no model"):
        open_model(path)
    assert not hub.asked


def test_a_name_that_is_neither_local_nor_on_the_hub_gets_both_readings():
    with pytest.raises(
        InputError, match=r"someone/first is no folder .* Hugging Face hub \(404 Client Error\)"
    ):
        open_model("someone/first")


def test_a_local_folder_comes_before_the_hub(folder, hub):
    folder.rename("xlnet-base-cased")
    assert_same_weights("xlnet-base-cased", REFERENCE)
    assert not hub.asked
