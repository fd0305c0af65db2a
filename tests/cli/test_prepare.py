import gzip
import json
import random

import pytest

from tests.helpers.corpora import corpus
from tests.helpers.prepared import contents, find_manifests, read_examples
from tests.helpers.pretraining_runs import prepare_records
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.pretraining.manifest import read_manifest
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.data_utils.vocabulary import VocabularyConfig, train_vocabulary
from xlnet.tasks import pretraining

TEXT = corpus(documents=6)


@pytest.fixture
def prepare(xlnet_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "spiece.model").write_bytes(small_vocabulary())

    def prepare(text=TEXT, **flags):
        (tmp_path / "corpus").write_bytes(text.encode() if isinstance(text, str) else text)
        usual = {"input_glob": "corpus", "sp_path": "spiece.model", "save_dir": "out", "seq_len": 32}
        return xlnet_command("prepare", **usual | flags)

    return prepare


def settings_of(folder):
    return read_manifest(find_manifests(folder)[0]).settings


def test_the_release_s_command_works_and_shows_progress(prepare):
    flags = {"bsz_per_host": 32, "num_core_per_host": 16, "num_passes": 20, "use_tpu": True}
    outcome = prepare(seq_len=512, **flags)
    settings = settings_of("out")
    assert (settings.reuse_len, settings.num_predict, settings.perm_size) == (256, 85, 256)
    assert outcome.out == f"{len(read_examples('out'))} train records in out/tfrecords\n"
    assert "Writing records: 100%" in outcome.err
    assert all(f"--{name} has no effect" in outcome.err for name in flags)
    assert "<unk>" not in outcome.err


def test_records_take_their_size_from_a_vocabulary_of_500_tokens(prepare, tmp_path):
    model = train_vocabulary(corpus(documents=600).splitlines(), VocabularyConfig(vocab_size=500))
    (tmp_path / "other.model").write_bytes(model)
    prepare(sp_path="other.model")
    assert settings_of("out").vocab_size == 500
    assert 200 < max(example["token_ids"].max() for example in read_examples("out")) < 500
    assert (tmp_path / "out/tfrecords/spiece.model").read_bytes() == model
    assert "out/tfrecords/spiece.model" in prepare(expect=2).err


def test_chinese_text_with_an_english_vocabulary_gives_the_fraction_of_unknown_tokens(prepare):
    rng, tokenizer = random.Random(0), Tokenizer(small_vocabulary())
    lines = ["".join(rng.choices("天地玄黄宇宙洪荒", k=9)) for _ in range(50)]
    ids = [index for line in lines for index in tokenizer.encode(line)]
    outcome = prepare("\n".join(lines), use_eod=False)
    assert f"warning: {ids.count(0) / len(ids):.1%} of the tokens are <unk> in the corpus" in outcome.err
    assert outcome.err.index("<unk> in the first lines") < outcome.err.index("Writing records")


def test_however_a_corpus_is_saved_the_bytes_are_the_same(prepare, tmp_path):
    prepare()
    documents = [json.dumps({"text": text.replace("\n", " ")}) for text in TEXT.split("\n\n")]
    saved = [TEXT.replace("\n", "\r\n").encode("utf-16"), gzip.compress(TEXT.encode()), "\n".join(documents)]
    for number, content in enumerate(saved):
        prepare(content, save_dir=number)
        assert contents(tmp_path / str(number)) == contents(tmp_path / "out")


def test_ids_give_the_records_of_their_text(prepare):
    tokenizer = Tokenizer(small_vocabulary())
    ids = "\r\n".join(" ".join(map(str, tokenizer.encode(line))) for line in TEXT.strip().splitlines())
    prepare()
    prepare("\ufeff\n" + ids, from_raw_text=False, save_dir="ids")
    assert repr(read_examples("ids")) == repr(read_examples("out"))


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ({"text": ""}, "'corpus'"),
        ({"input_glob": "absent*"}, "absent*"),
        (
            {"text": TEXT.encode() * 40 + b"caf\xe9\n"},
            f"corpus:{40 * TEXT.count(chr(10)) + 1}: ",
        ),
        ({"text": "The cat."}, "--seq_len=32"),
        ({"text": "20 21\n20 200\n", "from_raw_text": False}, "corpus:2: '200'"),
        ({"text": "20 -1\n", "from_raw_text": False}, "corpus:1: '-1'"),
        ({"sp_path": "corpus"}, "corpus: "),
        ({"reuse_len": 28}, "--reuse_len=28"),
        ({"reuse_len": 256}, "--reuse_len=256"),
        ({"perm_size": 17}, "--perm_size=17"),
        ({"num_predict": 85}, "--num_predict=85"),
        ({"task": 1}, "--task=1"),
        ({"num_task": 2}, "--num_task"),
        ({"split": "../up"}, "../up"),
        ({"save_dir": "corpus"}, "corpus/tfrecords"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_input_is_named_and_nothing_is_written(prepare, tmp_path, flags, complaint):
    assert complaint in prepare(expect=2, **flags).err
    assert {path.name for path in tmp_path.iterdir()} == {"corpus", "spiece.model"}


def test_settings_that_contradict_the_folder_are_refused(prepare, tmp_path):
    prepare()
    before = contents(tmp_path / "out")
    assert "uncased False (now True)" in prepare(uncased=True, pass_id=1, expect=2).err
    assert contents(tmp_path / "out") == before


def test_another_split_takes_the_settings_and_the_vocabulary_of_its_folder(xlnet_command, tmp_path):
    records = prepare_records(tmp_path, documents=4, seq_len=24, mask_alpha=4, uncased=True)
    xlnet_command("prepare", input_glob=tmp_path / "corpus-0.txt", save_dir=records, split="dev")
    assert pretraining.read(records, split="dev").settings == pretraining.read(records).settings
