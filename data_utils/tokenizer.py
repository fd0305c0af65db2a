"""Text to ids, exactly as the 2019 release: its normalisation, SentencePiece, and its digit-comma rule.

From 0.2.2 on, SentencePiece breaks ties ("!!!" + "!!!!" or the reverse) unlike its earlier versions and
tensorflow-text, so the exact ids need an earlier one.
"""

import functools
import hashlib
import itertools
import math
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sentencepiece import sentencepiece_pb2

from xlnet import files
from xlnet.data_utils.finetuning.packing import pack_inputs, padded_left, truncate_pair
from xlnet.data_utils.io.columns import placed_texts, text_parts
from xlnet.data_utils.scripts import TextWarnings, find_surrogate, without_marks
from xlnet.data_utils.vocabulary_file import load_processor, own_settings
from xlnet.errors import InputError
from xlnet.settings import MAX_INT32, as_path, check_range
from xlnet.symbols import EOP_ID, SYMBOLS, UNK_ID, VOCABULARY_FILE

if TYPE_CHECKING:
    from xlnet.data_utils.graph_tokenizer import GraphTokenizer

Span = tuple[int, int]

SPACE_MARK = "▁"
MAX_MODEL_BYTES = 1 << 28
_CHUNK_CHARACTERS = 1 << 20

_PUNCTUATION = frozenset('!"#$%&()*+,-./:;?@[\\]^_`{|}~')
_NON_ASCII = re.compile(r"[^\x00-\x7f]+")
# All that normalisation can lengthen or shorten: a run that becomes one character, or a single character.
_RESIZED = re.compile(r"(\s\s+|``|'')|[^\x00-\x7f\s]")


def normalize(text: str, *, uncased: bool = False, keep_accents: bool = False) -> str:
    """Returns the text as SentencePiece gets it, in training a vocabulary and in using it."""
    text = " ".join(text.split()).replace("``", '"').replace("''", '"')
    if not text.isascii():
        if surrogate := find_surrogate(text):
            raise InputError(
                f"the text {text[:40]!r} holds {surrogate!r}, which is no character. Save it as UTF-8."
            )
        if not keep_accents:
            text = _NON_ASCII.sub(lambda run: without_marks(run[0]), text)
    return text.lower() if uncased else text


class Tokenizer:
    """A SentencePiece vocabulary with XLNet's reserved symbols.

        tokenizer = Tokenizer.from_file("spiece.model")
        tokenizer.decode(tokenizer.encode("New York is a city."))

    Args:
        model_bytes: The content of a spiece.model.
        uncased: Whether to lower-case the text. By default, as the vocabulary says, and False if it doesn't.
        keep_accents: Whether to keep accents and other combining marks. By default, likewise.
        added_tokens: Strings with an id of their own, which are found before the text is split, as in transformers.
        parse_symbols: Whether <sep>, <cls> and the like are found in that way too. By default they are mere text.
    """

    def __init__(
        self,
        model_bytes: bytes,
        uncased: bool | None = None,
        keep_accents: bool | None = None,
        added_tokens: Mapping[str, int] | None = None,
        parse_symbols: bool = False,
    ) -> None:
        self.added_tokens, self.parse_symbols = dict(added_tokens or {}), parse_symbols
        self._whole_ids = {
            **{symbol: index for index, symbol in enumerate(SYMBOLS) if parse_symbols},
            **self.added_tokens,
        }
        self._added_pieces = {index: token for token, index in self.added_tokens.items()}
        self.model_bytes = model_bytes
        self.sha256 = hashlib.sha256(model_bytes).hexdigest()
        self._processor = load_processor(model_bytes)
        own = own_settings(model_bytes)
        self.uncased = "uncased" in own if uncased is None else uncased
        self.keep_accents = "keep_accents" in own if keep_accents is None else keep_accents
        self._warn = TextWarnings(keep_accents=self.keep_accents or bool(own), parse_symbols=parse_symbols)
        self.vocab_size = len(self._processor)
        self._pieces: list[str] = self._processor.IdToPiece(list(range(self.vocab_size)))
        # The release cuts the comma off a piece such as "▁1999,". The parts depend on the piece alone.
        self._comma_parts = {
            index: self._cut_comma(piece)
            for index, piece in enumerate(self._pieces)
            if piece.endswith(",") and piece[-2:-1].isdigit()
        }
        self._comma_ids = {
            index: self._processor.PieceToId(parts) for index, parts in self._comma_parts.items()
        }

    @classmethod
    def from_file(
        cls, path: str | os.PathLike[str], uncased: bool | None = None, keep_accents: bool | None = None
    ) -> Self:
        """Loads a vocabulary.

        Args:
            path: A spiece.model, local or remote.
            uncased: As for the class.
            keep_accents: As for the class.

        Returns:
            The tokenizer.
        """
        path = as_path(path, "path")
        if (size := files.size_of(path)) > MAX_MODEL_BYTES:
            raise InputError(f"{path} has {size:,} bytes, too many for a vocabulary. Give {VOCABULARY_FILE}.")
        model_bytes = files.read_bytes(path)
        try:
            return cls(model_bytes, uncased, keep_accents)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that make this tokenizer of its spiece.model."""
        rare = {name: value for name in ("added_tokens", "parse_symbols") if (value := getattr(self, name))}
        return {"uncased": self.uncased, "keep_accents": self.keep_accents, **rare}

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(type(self), **self.settings), (self.model_bytes,)

    def __call__(
        self, texts: str | Iterable[str | Sequence[str]], *, max_seq_length: int | None = None
    ) -> dict[str, np.ndarray]:
        """Returns the backbone's inputs: `token_ids`, `segment_ids` and `padding_mask`, each [texts, T].

        They are padded on the left, so that every text's <cls> is last.

        Args:
            texts: A string, or a list of strings and pairs of strings, or a DataFrame of those.
            max_seq_length: The most tokens of an input. By default none is cut.
        """
        parts = ([*map(self.encode, text_parts(*each))] for _, each in placed_texts(texts))
        if max_seq_length is not None:
            check_range("max_seq_length", max_seq_length, 5, None)
        return padded_left([pack_inputs(*truncate_pair(each, max_seq_length or MAX_INT32)) for each in parts])

    def encode(self, text: str, *, enough: float = math.inf) -> list[int]:
        """Returns the text's token ids, with no special symbols added. It may stop once it has more than `enough`."""
        ids: list[int] = []
        for _, part, whole_id in self._split(text):
            ids += whole_id
            for number, chunk in enumerate(() if whole_id else _chunks(part)):
                if len(ids) > enough:
                    return ids
                ids += self._encode_continuation(chunk) if number else self._encode_plain(chunk)
        return ids

    def _encode_plain(self, text: str) -> list[int]:
        return self._with_commas_cut(self._processor.Encode(self._normalize(text)))

    def _encode_continuation(self, text: str) -> list[int]:
        """Encodes text that follows other tokens, and so begins a word only if it begins with a space."""
        _, first, _ = next(self._split(text))
        ids = self._encode_plain(SYMBOLS[EOP_ID] + first)  # a symbol that no piece can reach into
        if EOP_ID not in ids:
            return self.encode(text)
        return ids[ids.index(EOP_ID) + 1 :] + self.encode(text[len(first) :])

    def _split(self, text: str) -> Iterator[tuple[int, str, list[int]]]:
        """Yields the start and text of each part, with its id if it is an added token. The first part isn't one."""
        self._warn(text)
        start = 0
        for match in re.finditer(self._whole_pattern, text) if self._whole_ids else ():
            yield start, text[start : match.start()], []
            token = match[0] if match[0] in self._whole_ids else match[0].lower()
            yield match.start(), match[0], [self._whole_ids.get(token, UNK_ID)]
            start = match.end()
        yield start, text[start:], []

    @functools.cached_property
    def _whole_pattern(self) -> str:
        """The longest token wins. Python and RE2 read this pattern alike."""
        tokens = sorted(self._whole_ids, key=len, reverse=True)
        return "|".join(
            f"(?{'i' * (self.uncased and token.islower())}:{re.escape(token)})" for token in tokens
        )

    def encode_parts(self, parts: Sequence[str]) -> list[list[int]]:
        """Encodes one text in parts, such as those before and after a mask token.

        Args:
            parts: Consecutive parts of the text. A later one begins a word only if it begins with a space.

        Returns:
            The token ids of each part.
        """
        return [self.encode(parts[0]), *map(self._encode_continuation, parts[1:])]

    def encode_batch(self, texts: Iterable[str], threads: int = -1) -> list[list[int]]:
        """Encodes several texts in parallel.

        Args:
            texts: The texts.
            threads: How many threads to use; -1 means one a core.

        Returns:
            What `encode` returns for each text.
        """
        texts = list(texts)
        if self._whole_ids or max(map(len, texts), default=0) > _CHUNK_CHARACTERS:
            return [self.encode(text) for text in texts]
        plain = [self._normalize(part) for text in texts for _, part, _ in self._split(text)]
        encoded = self._processor.Encode(plain, num_threads=threads)
        return [self._with_commas_cut(ids) for ids in encoded]

    def encode_with_offsets(self, text: str) -> tuple[list[int], list[Span]]:
        """Encodes a text and locates each token in it.

        Args:
            text: The text, before normalisation.

        Returns:
            The token ids, and for each the [start, end) of its characters in `text`. A span leaves out the
            space before a word, so that of a lone ▁ is empty. Tokens that come from one character, as those
            of "½" do, each have that character's span.
        """
        ids, spans = [], []
        for at, part, whole_id in self._split(text):
            if whole_id:
                ids += whole_id
                spans.append((at, at + len(part)))
                continue
            part_ids, part_spans = self._encode_with_spans(self._normalize(part))
            origin = self._origins(part)
            ids += part_ids
            for start, end in part_spans:
                # Ending where the next character begins takes in dropped accents and the second mark of ''.
                stop = max(origin[end], origin[end - 1] + 1) if end > start else origin[start]
                spans.append((at + origin[start], at + stop))
        return ids, spans

    def decode(self, ids: Iterable[int]) -> str:
        """Returns the normalised text of token ids. Control symbols such as <sep> leave nothing."""
        runs = itertools.groupby(self._checked(ids), lambda index: index < self.vocab_size)
        return " ".join(
            self._processor.Decode([*run]) if is_plain else " ".join(self.pieces(run))
            for is_plain, run in runs
        )

    def pieces(self, ids: Iterable[int]) -> list[str]:
        """Returns each id's token as the vocabulary spells it, such as "▁cat"."""
        return [self._added_pieces.get(index) or self._pieces[index] for index in self._checked(ids)]

    @functools.cached_property
    def word_starts(self) -> np.ndarray:
        """[V], true for the tokens at which a span of targets may begin."""
        return np.array([p.startswith((SPACE_MARK, "<")) or p in _PUNCTUATION for p in self._pieces])

    def count_unknown(self, text: str) -> tuple[int, int]:
        """Returns how many of a text's characters become <unk>, and how many it has beside spaces."""
        total = len("".join(text.split()))
        if UNK_ID not in self.encode(text):
            return 0, total
        tokens = zip(*self.encode_with_offsets(text), strict=True)
        return sum(end - start for index, (start, end) in tokens if index == UNK_ID), total

    def in_graph(self) -> "GraphTokenizer":
        """Returns the same tokenizer in TensorFlow ops, for `tf.data` and SavedModels."""
        from xlnet.data_utils.graph_tokenizer import GraphTokenizer

        final_ids = [self._comma_ids.get(index, [index]) for index in range(self.vocab_size)]
        return GraphTokenizer(
            self.model_bytes,
            final_ids,
            self._whole_ids,
            self._whole_pattern,
            uncased=self.uncased,
            keep_accents=self.keep_accents,
        )

    def _normalize(self, text: str) -> str:
        return normalize(text, uncased=self.uncased, keep_accents=self.keep_accents)

    def _cut_comma(self, piece: str) -> list[str]:
        first, *rest = self._processor.EncodeAsPieces(piece[:-1].replace(SPACE_MARK, ""))
        if not piece.startswith(SPACE_MARK):
            first = first.removeprefix(SPACE_MARK)
        return [part for part in (first, *rest, ",") if part]

    def _with_commas_cut(self, ids: list[int]) -> list[int]:
        if self._comma_ids.keys().isdisjoint(ids):
            return ids
        return [part for index in ids for part in self._comma_ids.get(index, (index,))]

    def _encode_with_spans(self, normalized: str) -> tuple[list[int], list[Span]]:
        utf8 = normalized.encode()
        encoded = sentencepiece_pb2.SentencePieceText.FromString(
            self._processor.Encode(utf8, out_type="serialized_proto")
        )
        begins_character = np.frombuffer(utf8, np.uint8) & 0xC0 != 0x80
        character_at_byte = [0, *np.cumsum(begins_character).tolist()]
        ids, spans = [], []
        for piece in encoded.pieces:
            index, start, end = piece.id, character_at_byte[piece.begin], character_at_byte[piece.end]
            ids.append(index)
            while start < end and normalized[start] == " ":
                start += 1
            if start == end and self._pieces[index] != SPACE_MARK:
                end += 1  # SentencePiece gives a character that it expands to the last of its pieces alone
            for part in self._comma_parts.get(index, ())[:-1]:
                spans.append((start, min(start + len(part.lstrip(SPACE_MARK)), end)))
                start = min(spans[-1][1], end - 1)
            spans.append((start, end))
        return self._with_commas_cut(ids), spans

    def _origins(self, text: str) -> list[int]:
        """Returns where in `text` each normalised character comes from, and then where the text ends."""
        position, end = len(text) - len(text.lstrip()), len(text.rstrip())
        origins: list[int] = []
        for match in _RESIZED.finditer(text, position, end):
            origins += range(position, match.start())
            origins += [match.start()] * (1 if match[1] else len(self._normalize(match[0])))
            position = match.end()
        return [*origins, *range(position, end), end]

    def _checked(self, ids: Iterable[int]) -> list[int]:
        checked = [int(index) for index in ids]
        for index in checked:
            if not (0 <= index < self.vocab_size or index in self._added_pieces):
                raise InputError(
                    f"id {index} is outside this vocabulary of {self.vocab_size:,} tokens. "
                    "Use the vocabulary that made the ids."
                )
        return checked


def identity_of(tokenizer: Tokenizer) -> list[Any]:
    """Returns all that a tokenizer's ids depend on, as JSON values."""
    return [tokenizer.sha256, *tokenizer.settings.values()]


def _chunks(text: str) -> Iterator[str]:
    """Cuts a very long text before spaces, where it has any. SentencePiece takes 150 bytes a character."""
    start = 0
    while len(text) - start > _CHUNK_CHARACTERS:
        stop = start + _CHUNK_CHARACTERS
        stop = max(text.rfind(" ", start + 1, stop), 0) or stop
        yield text[start:stop]
        start = stop
    yield text[start:]
