import gzip
import json

import pytest

from tests.helpers.corpora import corpus
from xlnet import Tokenizer
from xlnet.tasks import pretraining


@pytest.fixture
def flags(tmp_path):
    lines = [json.dumps({"text": f"{text} Café."}) for text in corpus().split("\n\n")]
    (tmp_path / "corpus.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return {"input_glob": tmp_path / "*.gz", "output": tmp_path / "out/spiece.model", "vocab_size": 120}


@pytest.mark.parametrize(("options", "kept"), [([], "Cé"), (["--uncased"], "é"), (["--nokeep_accents"], "C")])
def test_it_trains_on_normalised_text(xlnet_command, flags, options, kept):
    path = xlnet_command("tokenizer", *options, **flags).out.strip()
    assert path == str(flags["output"])
    tokenizer = Tokenizer.from_file(path)
    assert tokenizer.vocab_size == 120
    assert set("".join(tokenizer.pieces(range(120)))) & set("Cé{") == {*kept}


def test_a_vocabulary_is_replaced_only_on_request(xlnet_command, flags):
    xlnet_command("tokenizer", **flags)
    other = flags | {"vocab_size": 110, "output": flags["output"].parent}
    assert "--overwrite" in xlnet_command("tokenizer", **other, expect=2).err
    assert Tokenizer.from_file(flags["output"]).vocab_size == 120
    xlnet_command("tokenizer", "--overwrite", **other)
    assert Tokenizer.from_file(flags["output"]).vocab_size == 110


def test_too_small_a_corpus_leaves_no_file(xlnet_command, flags):
    assert "32,000" in xlnet_command("tokenizer", **flags | {"vocab_size": 32_000}, expect=2).err
    assert not list(flags["output"].parent.glob("*"))


def test_a_new_vocabulary_keeps_marks_and_prepare_follows_it(xlnet_command, tmp_path):
    words = ["bán", "bạn", "bàn", "ban", "ไม่", "ไม้", "कुल", "क्ल", "ですが", "てすか"]
    (text := tmp_path / "corpus.txt").write_text("".join(f"{a.title()} {b}.\n" for a in words for b in words))
    xlnet_command("tokenizer", "--uncased", input_glob=text, output=tmp_path / "spiece.model", vocab_size=45)
    xlnet_command(
        "prepare", input_glob=text, sp_path=tmp_path / "spiece.model", save_dir=tmp_path, seq_len=32
    )
    for tokenizer in (Tokenizer.from_file(tmp_path / "spiece.model"), pretraining.read(tmp_path).tokenizer):
        assert [tokenizer.decode(tokenizer.encode(word.title())) for word in words] == words
