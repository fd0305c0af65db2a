"""The tokenizer in TensorFlow ops, so that it runs in `tf.data` and travels inside a SavedModel."""

import functools
import sys
import unicodedata
from collections.abc import Callable, Mapping, Sequence

import numpy as np
import tensorflow as tf
import tensorflow_text


class GraphTokenizer(tf.Module):
    """Gives the ids of `Tokenizer.encode`. Get one from `Tokenizer.in_graph()`.

    A program that loads it from a SavedModel must import tensorflow_text first, for its ops.
    The two may differ on characters that are newer than Python's or TensorFlow's Unicode tables.
    """

    def __init__(
        self,
        model_bytes: bytes,
        final_ids: Sequence[Sequence[int]],
        whole_ids: Mapping[str, int],
        whole_pattern: str,
        *,
        uncased: bool,
        keep_accents: bool,
    ) -> None:
        """`final_ids` says what becomes of each token under the digit-comma rule. `whole_ids` are added tokens."""
        super().__init__(name="tokenizer")
        self._uncased, self._whole_pattern = uncased, whole_pattern
        self._keep_accents = keep_accents
        # Outside any function that is being traced, so that the model loads once rather than at each call.
        with tf.init_scope():
            self._sentencepiece = tensorflow_text.SentencepieceTokenizer(model_bytes, out_type=tf.int32)
            self._parts = tf.constant(np.concatenate(final_ids), tf.int32)
            self._part_splits = tf.constant(np.cumsum([0, *map(len, final_ids)]), tf.int64)
            if whole_ids:
                entries = tf.lookup.KeyValueTensorInitializer(
                    [*whole_ids], [*whole_ids.values()], tf.string, tf.int32
                )
                self._whole_ids = tf.lookup.StaticHashTable(entries, -1)

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)], autograph=False)
    def __call__(self, texts: tf.Tensor) -> tf.RaggedTensor:
        """Encodes [B] UTF-8 strings as [B, (tokens)] int32 ids."""
        if not self._whole_pattern:
            return self._encode_plain(texts)
        parts = split(texts, self._whole_pattern, self._whole_pattern)
        whole = self._whole_id(parts.values)
        plain = self._encode_plain(tf.where(whole < 0, parts.values, ""))
        ids = tf.concat([plain, tf.ragged.boolean_mask(whole[:, None], whole[:, None] >= 0)], axis=1)
        return parts.with_values(ids).merge_dims(1, 2)

    def _encode_plain(self, texts: tf.Tensor) -> tf.RaggedTensor:
        ids = self._sentencepiece.tokenize(self._normalize(texts))
        return ids.with_values(self._parts_of(ids.values)).merge_dims(1, 2)

    def _parts_of(self, ids: tf.Tensor) -> tf.RaggedTensor:
        return tf.gather(tf.RaggedTensor.from_row_splits(self._parts, self._part_splits, validate=False), ids)

    @tf.function(input_signature=[tf.TensorSpec([], tf.string)], autograph=False)
    def encode(self, text: tf.Tensor) -> tf.Tensor:
        """Encodes one string as a vector of ids."""
        return self(text[None]).values

    def encode_with_offsets(self, text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        """Returns one string's ids, and the characters at which each token starts and ends."""
        pattern = "|".join(filter(None, [self._whole_pattern, "``|''|(?s:.)"]))
        units = split(text[None], pattern, pattern).values  # what is normalised on its own
        whole = self._whole_id(units) if self._whole_pattern else -tf.ones_like(units, tf.int32)
        is_space = tf.strings.regex_full_match(units, _run_of(str.isspace))
        plain = tf.where(is_space | (whole >= 0), " ", self._normalize(units))
        ids, starts, ends = self._sentencepiece.tokenize_with_offsets(tf.strings.reduce_join(plain))
        byte_ends = tf.cumsum(tf.strings.length(plain))
        characters = tf.cumsum(tf.pad(tf.strings.length(units, "UTF8_CHAR"), [(1, 0)]))
        first, last = (tf.searchsorted(byte_ends, tf.cast(x, tf.int32), side="right") for x in (starts, ends))
        places = tf.pad(
            tf.where(tf.not_equal(plain, " "))[:, 0], [(0, 1)], constant_values=tf.size(units, tf.int64)
        )
        first = tf.minimum(
            tf.cast(tf.gather(places, tf.searchsorted(places, tf.cast(first, tf.int64))), tf.int32), last
        )
        ids, starts, ends = self._with_commas_cut(
            ids, tf.gather(characters, first), tf.gather(characters, last)
        )
        added = tf.where(whole >= 0)[:, 0]
        parts = (
            (ids, tf.gather(whole, added)),
            (starts, tf.gather(characters, added)),
            (ends, tf.gather(characters, added + 1)),
        )
        ids, starts, ends = (tf.concat(each, 0) for each in parts)
        order = tf.argsort(starts, stable=True)
        return tf.gather(ids, order), tf.gather(starts, order), tf.gather(ends, order)

    def _with_commas_cut(
        self, ids: tf.Tensor, starts: tf.Tensor, ends: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
        parts = self._parts_of(ids)
        start, end = (tf.gather(x, parts.value_rowids()) for x in (starts, ends))
        pieces = tf.strings.regex_replace(self._sentencepiece.id_to_string(parts.values), "▁", "")
        is_cut = tf.gather(parts.row_lengths(), parts.value_rowids()) > 1
        lengths = parts.with_values(tf.strings.length(pieces, "UTF8_CHAR"))
        own_end = tf.minimum(start + tf.cumsum(lengths, axis=1).values, end)
        return (
            parts.values,
            tf.where(is_cut, tf.maximum(own_end - lengths.values, start), start),
            tf.where(is_cut, own_end, end),
        )

    def _whole_id(self, parts: tf.Tensor) -> tf.Tensor:
        """Returns the id of each part that is an added token, and otherwise -1."""
        whole = self._whole_ids[parts]
        return (
            tf.where(whole < 0, self._whole_ids[tf.strings.lower(parts, "utf-8")], whole)
            if self._uncased
            else whole
        )

    def _normalize(self, texts: tf.Tensor) -> tf.Tensor:
        texts = tf.strings.strip(tf.strings.regex_replace(texts, _run_of(str.isspace), " "))
        texts = tf.strings.regex_replace(texts, "``|''", '"')
        if not self._keep_accents:
            texts = tensorflow_text.normalize_utf8(texts, "NFKD")
            texts = tf.strings.regex_replace(texts, _run_of(unicodedata.combining), "")
        if self._uncased:
            # `lower` ends a string at a NUL, so a tab, of which none is left, stands in for it.
            texts = tf.strings.lower(tf.strings.regex_replace(texts, r"\x00", "\t"), encoding="utf-8")
            texts = tf.strings.regex_replace(texts, "\t", "\0")
        return texts


def split(texts: tf.Tensor, delimiters: str, kept: str) -> tf.RaggedTensor:
    """`regex_split` of [B] strings. That ends a string at a NUL, so it is shown another control character."""
    shown = tf.strings.regex_replace(texts, r"\x00", "\x01")
    parts, starts, ends = tensorflow_text.regex_split_with_offsets(shown, delimiters, kept)
    offsets = tf.gather(
        tf.cumsum(tf.cast(tf.strings.length(texts), tf.int64), exclusive=True), parts.value_rowids()
    )
    joined = tf.strings.reduce_join(texts)
    return parts.with_values(tf.strings.substr(joined, offsets + starts.values, ends.values - starts.values))


@functools.cache
def _run_of(is_member: Callable[[str], object]) -> str:
    """Returns a pattern for a run of characters that pass a Python test for which RE2 has no class."""
    members = filter(is_member, map(chr, range(sys.maxunicode + 1)))
    return "[" + "".join(rf"\x{{{ord(member):x}}}" for member in members) + "]+"
