"""Tokens that are found before the text is split, and warnings for text that the defaults would damage."""

import pickle
from pathlib import Path

import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.vocabularies import small_vocabulary
from xlnet import Tokenizer
from xlnet.data_utils.scripts import warn_of_long_words

STORED = Path(__file__).parents[1] / "stored"

ADDED = {"[ORG]": 200, "[ORG]+": 201, "new york": 203}
TEXTS = st.lists(
    st.sampled_from([*ADDED, "New York", "<sep>", " ", "The cat", "é", "[", "."]), max_size=6
).map("".join)


@pytest.mark.parametrize("uncased", [False, True])
def test_every_way_of_encoding_finds_the_same_tokens(uncased):
    tokenizer = Tokenizer(small_vocabulary(), uncased, added_tokens=ADDED, parse_symbols=True)
    in_graph, copy = tokenizer.in_graph(), pickle.loads(pickle.dumps(tokenizer))
    assert tokenizer.encode("a[ORG]+b <sep>") == [*tokenizer.encode("a"), 201, *tokenizer.encode("b"), 4]
    assert (203 in tokenizer.encode("New York")) == uncased
    assert tokenizer.decode(tokenizer.encode("a [ORG] cat")) == "a [ORG] cat"

    @given(TEXTS)
    def check(text):
        ids, offsets = tokenizer.encode_with_offsets(text)
        assert ids == tokenizer.encode(text) == copy.encode_batch([text])[0]
        assert in_graph(tf.constant([text, "a"])).to_list()[0] == ids
        for index, (start, end) in zip(ids, offsets, strict=True):
            assert index < 200 or text[start:end].lower() == tokenizer.pieces([index])[0].lower()

    check()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("the title <sep> the body", ["<sep>", "`parse_symbols`"]),
        ("ไม่ใช่ไม้", ["ไม่", "ไมใช", "`keep_accents`"]),
        ("ですが", ["てすか", "`keep_accents`"]),
        ("Tôi yêu tiếng Việt lắm", ["`keep_accents`"]),
        ("Schöne Grüße für die Bären. " * 9, ["Schöne", "Schone"]),
    ],
)
def test_text_that_a_default_would_damage_is_warned_of_once(text, words, caplog):
    Tokenizer(small_vocabulary(), keep_accents=True, parse_symbols=True).encode(text)
    assert not caplog.records
    Tokenizer((STORED / "model-v1/spiece.model").read_bytes()).encode_batch(
        [text, text]
    )  # it has no settings
    [record] = caplog.records
    assert all(word in record.getMessage() for word in words)


def test_english_with_a_foreign_word_is_not_warned_of(caplog):
    Tokenizer.from_file(STORED / "model-v1/spiece.model").encode_batch(
        ["A café.", "The cat sat on the mat."] * 40
    )
    warn_of_long_words(["The cat sat on the mat."])
    assert not caplog.records


def test_spans_of_words_in_a_script_without_spaces_are_warned_of(caplog):
    warn_of_long_words(["渡轮早上九点从北码头出发"])
    assert "span_unit=piece" in caplog.text
