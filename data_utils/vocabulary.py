"""Trains a SentencePiece vocabulary with the symbols and settings of the 2019 release."""

import dataclasses
import heapq
import io
import logging
import random
import re
from collections.abc import Iterable, Iterator

import sentencepiece

from xlnet.data_utils.tokenizer import normalize
from xlnet.data_utils.vocabulary_file import with_settings
from xlnet.errors import InputError
from xlnet.settings import Settings, setting
from xlnet.symbols import CLS_ID, EOP_ID, SYMBOLS

log = logging.getLogger(__name__)

USER_SYMBOLS = (SYMBOLS[EOP_ID], ".", "(", ")", '"', "-", "–", "£", "€")

# SentencePiece skips long sentences, so they are cut, at a space where there is one.
_PART_CHARACTERS = 1000
_PART = re.compile(rf".{{1,{_PART_CHARACTERS}}}(?= |$)|.{{{_PART_CHARACTERS}}}")
_THREADS = 16  # fixed, because the order of its sums, and so the result, depends on the count


@dataclasses.dataclass(frozen=True)
class VocabularyConfig(Settings):
    vocab_size: int = setting(32_000, "Tokens, the reserved symbols included.", 20, 1_000_000, essential=True)
    uncased: bool = setting(False, "Lower-case the text.", essential=True)
    keep_accents: bool = setting(True, "Keep accents and other combining marks.", essential=True)
    character_coverage: float = setting(
        0.99995, "The fraction of the text whose characters get a token; rarer ones become <unk>.", 0.98, 1
    )
    input_sentence_size: int = setting(
        10_000_000, "Train on a random sample of at most this many sentences.", 1
    )
    sample_characters: int = setting(
        100_000_000,
        "The most characters in that sample. Training takes about 30 bytes of memory for each.",
        minimum=1000,
        maximum=2_000_000_000,
    )
    seed: int = setting(0, "Chooses the sample.", 0)


def train_vocabulary(sentences: Iterable[str], config: VocabularyConfig) -> bytes:
    """Returns the content of a spiece.model. The same sentences and settings give the same bytes."""
    sample = sample_of(normalized_parts(sentences, config), config)
    # SentencePiece ends the whole process if nothing is left after its own normalisation.
    if not any(c.isalnum() for sentence in sample for c in sentence.replace(SYMBOLS[EOP_ID], "")):
        raise InputError("the corpus holds no text to train a vocabulary on. Check `corpus_format`.")
    log.info("Training %s tokens on %s sentences.", f"{config.vocab_size:,}", f"{len(sample):,}")
    model = io.BytesIO()
    try:
        sentencepiece.SentencePieceTrainer.Train(
            sentence_iterator=iter(sample),
            model_writer=model,
            model_type="unigram",
            vocab_size=config.vocab_size,
            character_coverage=config.character_coverage,
            control_symbols=list(SYMBOLS[CLS_ID:EOP_ID]),
            user_defined_symbols=list(USER_SYMBOLS),
            num_threads=_THREADS,
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        raise InputError(_explain(str(error), config.vocab_size)) from None
    return with_settings(model.getvalue(), uncased=config.uncased, keep_accents=config.keep_accents)


def normalized_parts(sentences: Iterable[str], config: VocabularyConfig) -> Iterator[str]:
    for sentence in sentences:
        text = normalize(sentence, uncased=config.uncased, keep_accents=config.keep_accents)
        if len(text) > _PART_CHARACTERS:
            yield from _PART.findall(text)
        elif text:
            yield text


def sample_of(sentences: Iterable[str], config: VocabularyConfig) -> list[str]:
    """Returns a uniform sample in random order, in one pass: the sentences that draw the highest numbers."""
    draw = random.Random(config.seed).random
    kept: list[tuple[float, str]] = []
    characters, highest_dropped = 0, -1.0
    for sentence in sentences:
        if (number := draw()) > highest_dropped:
            heapq.heappush(kept, (number, sentence))
            characters += len(sentence)
            while len(kept) > config.input_sentence_size or characters > config.sample_characters:
                highest_dropped, dropped = heapq.heappop(kept)
                characters -= len(dropped)
    return [sentence for _, sentence in kept]


def _explain(failure: str, vocab_size: int) -> str:
    if most := re.search(r"size too high.*<= (\d+)", failure):
        return (
            f"the corpus is too small for {vocab_size:,} tokens. "
            f"Give more text, or `vocab_size={most[1]}` or less."
        )
    if least := re.search(r"smaller than required_chars\. \d+ vs (\d+)", failure):
        return (
            f"{vocab_size:,} tokens can't hold the corpus's characters and the reserved symbols. "
            f"Give `vocab_size={least[1]}` or more, or a lower `character_coverage`."
        )
    return f"SentencePiece can't train on this corpus ({failure.strip()}). Check that it holds text."
