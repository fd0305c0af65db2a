import fnmatch
import shutil

import huggingface_hub
import numpy as np
import pytest
import sentencepiece
from safetensors.numpy import save_file

from tests.helpers.teachers import OTHER_SCRIPTS, WORDS, sentences, write_corpus, write_teacher
from xlnet.errors import InputError
from xlnet.symbols import SYMBOLS, UNK_ID
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.teacher import Teacher
from xlnet.tasks.warm_start.vocabulary import shrink

# The diagonal of the last hidden states that transformers 5.27 gives for these folders and IDS.
IDS = [0, 7, 30, 79, 12, 2]
RECORDED = {
    False: [-0.124817, -1.472875, 0.142006, 0.976111, -2.222577, 0.264796],
    True: [-0.264093, -1.386581, 0.163263, 0.679031, -2.391129, 0.278342],
}


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    return Teacher.open(str(write_teacher(tmp_path_factory.mktemp("teacher"))))


@pytest.mark.parametrize("with_head", RECORDED)
def test_the_forward_pass_is_that_of_transformers(tmp_path, with_head):
    teacher = Teacher.open(str(write_teacher(tmp_path, with_head=with_head)))
    encoder = Encoder(teacher.config, teacher.read_weights(np.arange(80)))
    hidden = encoder(np.array([IDS]), np.arange(6)[None], np.ones((1, 6, 6), bool))[-1][0]
    assert np.diagonal(hidden) == pytest.approx(RECORDED[with_head], abs=1e-5)


def test_the_licence_is_that_of_the_model_card(teacher):
    assert teacher.license == "mit"


@pytest.mark.parametrize("vocab_size", [59, 64, 70, 1000])
def test_a_smaller_vocabulary_reads_all_that_the_teacher_reads(teacher, vocab_size):
    tokenizer, teacher_ids = shrink(teacher.vocabulary, sentences(50), vocab_size)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=teacher.vocabulary.SerializeToString())
    assert len(teacher_ids) == tokenizer.vocab_size == min(vocab_size, len(theirs) - 3 + len(SYMBOLS))
    for text in sentences(100, WORDS + OTHER_SCRIPTS, seed=vocab_size):
        assert UNK_ID not in (ids := tokenizer.encode(text))
        assert theirs.Decode((teacher_ids[ids] - 1).tolist()) == text


def test_the_corpus_keeps_the_teachers_tokens(teacher):
    corpus = sentences(50, ["кошка", "на", "cat"])
    tokenizer, teacher_ids = shrink(teacher.vocabulary, corpus, 64)
    theirs = sentencepiece.SentencePieceProcessor(model_proto=teacher.vocabulary.SerializeToString())
    assert [(teacher_ids[tokenizer.encode(text)] - 1).tolist() for text in corpus] == theirs.Encode(corpus)


def test_a_vocabulary_too_small_for_the_characters_is_refused(teacher):
    with pytest.raises(InputError, match=r"vocab_size=20.* Give \d+ or more"):
        shrink(teacher.vocabulary, sentences(5), 20)


@pytest.mark.parametrize(
    ("config", "lacking", "cause"),
    [
        ({"model_type": "t5"}, "", "model_type"),
        ({"hidden_act": "relu"}, "", "hidden_act"),
        ({"position_embedding_type": "relative_key"}, "", "position_embedding_type"),
        ({"auto_map": {"AutoModel": "own.Model"}}, "", "auto_map"),
        ({"vocab_size": 30}, "", "don't fit together"),
        ({}, "sentencepiece.bpe.model", "has no sentencepiece.bpe.model"),
    ],
)
def test_another_kind_is_refused_before_its_weights_are_fetched(
    xlnet_command, monkeypatch, tmp_path, config, lacking, cause
):
    source, cache = write_teacher(tmp_path / "source", **config), tmp_path / "cache"

    def snapshot_download(repo_id, allow_patterns):
        cache.mkdir(exist_ok=True)
        for path in source.iterdir():
            if path.name != lacking and any(fnmatch.fnmatch(path.name, each) for each in allow_patterns):
                shutil.copy(path, cache)
        return str(cache)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    flags = {"input_glob": write_corpus(tmp_path / "a.txt"), "model_dir": tmp_path / "model"}
    assert cause in xlnet_command("warmstart", teacher="hf://some/model", **flags, expect=2).err
    assert not (cache / "model.safetensors").exists()
    assert not (tmp_path / "model").exists()


def test_weights_of_another_shape_are_refused(tmp_path):
    teacher = Teacher.open(str(write_teacher(tmp_path, intermediate_size=8)))
    with pytest.raises(InputError, match=r"intermediate\.dense\.weight of the shape"):
        teacher.read_weights(np.arange(5))


def test_an_adapter_beside_the_weights_is_merged_as_transformers_applies_it(tmp_path):
    teacher, module = Teacher.open(str(write_teacher(tmp_path))), "encoder.layer.0.attention.self.query"
    before = teacher.read_weights(np.arange(5))[f"{module}.weight"]
    factors = {"A": np.ones((1, len(before)), "float32"), "B": np.ones((len(before), 1), "float32")}
    named = {f"base_model.model.{module}.lora_{name}.weight": each for name, each in factors.items()}
    save_file(named, tmp_path / "adapter_model.safetensors")
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "LORA", "r": 1, "lora_alpha": 2}')
    np.testing.assert_allclose(teacher.read_weights(np.arange(5))[f"{module}.weight"], before + 2)
