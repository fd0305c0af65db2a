import functools
import io
import pickle
import subprocess
import sys
import unicodedata

import pytest
import sentencepiece
import tensorflow as tf
from hypothesis import example, given
from hypothesis import strategies as st
from sentencepiece import sentencepiece_model_pb2

from tests.helpers.corpora import corpus
from tests.helpers.vocabularies import small_vocabulary
from xlnet import InputError, Tokenizer, files
from xlnet.data_utils.tokenizer import normalize
from xlnet.symbols import EOP_ID, SYMBOLS

SETTINGS = [(False, False), (True, False), (False, True), (True, True)]  # uncased, keep_accents
AWKWARD = [
    *"The cat 1999, 77, x9, 9, , ` `` '' ' <eop> <sep> é İ Σ ΟΔΟΣ ß ﬁ ½ ´ ９， 한 中 ▁ 🙂".split(),
    *" \t\n\0\x1c\x85\xa0\u0301\u200b\u2028\u3000\ufeff\ufffd",
]
# Characters that every version of Python and TensorFlow knows.
old_characters = st.characters().filter(lambda c: unicodedata.ucd_3_2_0.category(c) not in ("Cn", "Cs"))
awkward_texts = st.lists(st.sampled_from(AWKWARD) | old_characters, max_size=25).map("".join)


@functools.cache
def tokenizer(uncased=False, keep_accents=False):
    """The small vocabulary, with pieces for the digit-comma rule and for other scripts."""
    model = sentencepiece_model_pb2.ModelProto.FromString(small_vocabulary())
    known = {piece.piece for piece in model.pieces}
    for piece in ["▁1999,", "▁77,", "9,", "▁77", "▁cat", "x", "'", "`", *"éσςοδß中\u0307\u1112"]:
        if piece not in known:
            model.pieces.add(piece=piece, score=-2)
    return Tokenizer(model.SerializeToString(), uncased, keep_accents)


@functools.cache
def in_graph(*settings):
    return tokenizer(*settings).in_graph()


def covered(text, **settings):
    return [text[start:end] for start, end in tokenizer(**settings).encode_with_offsets(text)[1]]


@pytest.mark.parametrize(
    ("text", "settings", "expected"),
    [
        (" a \t\u2028b\xa0", {}, "a b"),
        ("``a'' 'b'", {}, "\"a\" 'b'"),
        ("Café ﬁ", {}, "Cafe fi"),
        ("Café İ", {"uncased": True}, "cafe i"),
        ("Café", {"uncased": True, "keep_accents": True}, "café"),
    ],
)
def test_normalisation(text, settings, expected):
    assert normalize(text, **settings) == expected


def test_decoding_gives_the_text_back():
    text = corpus(documents=1).splitlines()[0]
    assert tokenizer().decode(tokenizer().encode(text)) == text


def test_a_comma_after_a_digit_is_a_token_of_its_own():
    assert tokenizer().pieces(tokenizer().encode("77, cat9,")) == ["▁77", ",", "▁cat", "9", ","]


def test_text_can_spell_no_symbol_but_eop():
    ids = tokenizer().encode(" ".join(SYMBOLS))
    assert set(ids) & set(range(1, len(SYMBOLS))) == {EOP_ID}


def test_word_starts():
    starts = dict(
        zip(tokenizer().pieces(range(tokenizer().vocab_size)), tokenizer().word_starts, strict=True)
    )
    assert all(starts[piece] for piece in ["▁cat", "▁", "<sep>", "<eop>", ",", '"', "`"])
    assert not any(starts[piece] for piece in ["x", "'", "–", "9,"])


def test_offsets_point_into_the_original_text():
    assert covered("  ca\u0302t\u0301 \n 77, ``中''") == ["ca\u0302t\u0301", "77", ",", "", "``", "中", "''"]
    assert covered("İ CAT", uncased=True, keep_accents=True) == ["", "İ", "İ", "CAT"]
    assert covered("½") == covered("½", keep_accents=True) == ["", "½", "½", "½"]


@pytest.mark.parametrize("settings", SETTINGS)
@given(text=awkward_texts)
def test_offsets_run_in_order_and_cover_every_letter_and_digit(settings, text):
    ids, spans = tokenizer(*settings).encode_with_offsets(text)
    assert ids == tokenizer(*settings).encode(text)
    assert len(spans) == len(ids)
    assert spans == sorted(spans, key=lambda span: span[0])
    assert all(0 <= start <= end <= len(text) for start, end in spans)
    inside = {position for span in spans for position in range(*span)}
    assert inside >= {position for position, c in enumerate(text) if c.isascii() and c.isalnum()}


@pytest.mark.parametrize("settings", SETTINGS)
@given(texts=st.lists(awkward_texts, min_size=1, max_size=8))
@example(texts=[first + second for first in AWKWARD for second in AWKWARD])
@example(texts=["", " "])
def test_batches_and_graphs_give_the_same_ids(settings, texts):
    expected = [tokenizer(*settings).encode(text) for text in texts]
    assert tokenizer(*settings).encode_batch(texts) == expected
    assert in_graph(*settings)(tf.constant(texts)).to_list() == expected


def test_the_graph_runs_in_tf_data_and_from_a_saved_model(tmp_path):
    texts = ["The CÂT of 1999, again", ""]
    expected = tokenizer(True).encode_batch(texts)
    dataset = tf.data.Dataset.from_tensor_slices(texts)
    assert [ids.numpy().tolist() for ids in dataset.map(in_graph(True).encode)] == expected
    assert next(iter(dataset.batch(2).map(in_graph(True)))).to_list() == expected
    tf.saved_model.save(in_graph(True), str(tmp_path))
    ids = tf.saved_model.load(str(tmp_path))(tf.constant(texts))
    assert (ids.dtype, ids.to_list()) == (tf.int32, expected)


def test_a_worker_gets_the_same_tokenizer_without_loading_tensorflow():
    worker = (
        "import pickle, sys; print(pickle.load(sys.stdin.buffer).encode('CÉ'), 'tensorflow' in sys.modules)"
    )
    original = tokenizer(True, True)
    result = subprocess.run([sys.executable, "-c", worker], input=pickle.dumps(original), capture_output=True)
    assert result.stdout.decode().strip() == f"{original.encode('CÉ')} False"


def test_the_file_may_be_remote():
    files.write_bytes("ram://tokenizer/spiece.model", small_vocabulary())
    assert Tokenizer.from_file("ram://tokenizer/spiece.model").vocab_size == 200


@pytest.mark.parametrize("content", [b"", b"the\t-3.1\n", small_vocabulary()[:1000]], ids=len)
def test_a_file_that_is_no_model_is_refused(tmp_path, content):
    (tmp_path / "vocab").write_bytes(content)
    with pytest.raises(InputError, match="vocab: "):
        Tokenizer.from_file(str(tmp_path / "vocab"))


def test_a_vocabulary_without_the_reserved_symbols_is_refused():
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=iter(corpus().split()), model_writer=model, vocab_size=80, minloglevel=2
    )
    with pytest.raises(InputError, match=r"id 3 .*'<cls>'"):
        Tokenizer(model.getvalue())


def test_bad_ids_and_lone_surrogates_are_refused():
    with pytest.raises(InputError, match="-1"):
        tokenizer().pieces([-1])
    with pytest.raises(InputError, match="9999"):
        tokenizer().decode([9999])
    with pytest.raises(InputError, match="ud83d"):
        tokenizer().encode("a\ud83d")


def test_a_text_that_is_encoded_in_chunks_has_the_ids_of_the_whole(monkeypatch):
    tokenizer, text = Tokenizer(small_vocabulary()), "The cat  sat in 1999, and ``ran''. " * 20
    whole = tokenizer.encode(text)
    monkeypatch.setattr("xlnet.data_utils.tokenizer._CHUNK_CHARACTERS", 25)
    assert tokenizer.encode(text) == whole
