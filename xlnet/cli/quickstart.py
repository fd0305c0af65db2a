"""`xlnet quickstart`: the whole job at a small size, showing each command as it runs it."""

import hashlib
import os
import shlex
from collections.abc import Iterator
from typing import Any

from xlnet import backends, files, json_files
from xlnet import main as xlnet
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of
from xlnet.data_utils.io.corpus import find_files, read_corpus, split_paragraphs
from xlnet.data_utils.io.streams import chunks
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.pretraining.python_docs import python_documents
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.engines.config import DeviceConfig
from xlnet.errors import InputError
from xlnet.inference.filling import MASK_TOKEN
from xlnet.symbols import VOCABULARY_FILE
from xlnet.tasks.pretraining.baselines import unigram_loss
from xlnet.training.reporting import RESULTS_FILE

DESCRIPTION = """
Train a vocabulary, prepare records, pretrain a small model and predict hidden words with it, in a few
minutes and with no download.

  xlnet quickstart
  xlnet quickstart --corpus='my/*.txt'
"""
FLAGS = (
    Flag("corpus", str, None, "Your own text. Default: the documentation inside Python.", essential=True),
    Flag("output_dir", str, "quickstart", "Each corpus gets a folder in here.", essential=True),
    Flag("train_steps", int, 2000, "More steps give a better model.", 1, essential=True),
    *flags_of(DeviceConfig, "backend"),
)

MIN_CHARACTERS, MAX_CHARACTERS = 20_000, 10_000_000
SENTENCES_TO_FILL = 4
BLOCKS, HELD_OUT_EVERY = 200, 20
SMALL_MODEL = {"d_model": 128, "d_inner": 256, "mem_len": 32, "train_batch_size": 8}
RECIPE = "--flagfile=recipes/pretraining/fast.flags"


def main(flags: Flags) -> None:
    backends.choose(flags.backend)
    lines = next(chunks(_lines(flags.corpus), MAX_CHARACTERS + 1, len), [])
    if sum(map(len, lines)) > MAX_CHARACTERS:
        print(f"Taking the first {MAX_CHARACTERS:,} characters. The commands below work on any amount.")
    text = "\n".join(lines)
    if len(text) < MIN_CHARACTERS:
        raise InputError(f"{flags.corpus} has {len(text):,} characters; give at least {MIN_CHARACTERS:,}.")
    name = f"corpus-{hashlib.sha256(text.encode()).hexdigest()[:8]}" if flags.corpus else "python-docs"
    folder = os.path.join(flags.output_dir, name)
    vocabulary, records, model = (os.path.join(folder, name) for name in ("spiece.model", "records", "model"))
    texts = _write_splits(lines, folder)

    corpora = {split: {"input_glob": path, "corpus_format": "sentences"} for split, path in texts.items()}
    if not files.exists(vocabulary):
        size = len(set(text)) + min(2000, 20 + len(set(text.split())) // 4)  # every character, and some words
        _run("tokenizer", **corpora["train"], output=vocabulary, vocab_size=size)
    for split, corpus in corpora.items():
        _run("prepare", **corpus, sp_path=vocabulary, save_dir=records, split=split, seq_len=64)
    _run("inspect", records, limit=1)
    _run(
        "pretrain",
        RECIPE,
        "--do_eval",
        record_info_dir=records,
        model_dir=model,
        train_steps=flags.train_steps,
        **SMALL_MODEL,
    )

    loss = json_files.read(os.path.join(model, RESULTS_FILE))["eval_loss"]
    baseline = unigram_loss(*(open_records(records, split=split) for split in texts))
    print(f"\nHeld-out loss, in nats a token: XLNet {loss:.2f}, unigram baseline {baseline:.2f}.")
    print(f"The model is in {model}.")
    _fill_masks(model, texts["dev"], os.path.join(folder, "blanks.txt"))


def _fill_masks(model: str, held_out: str, path: str) -> None:
    """Hides a word in each of the plainest held-out sentences: the longest one that is a single token."""
    tokenizer = Tokenizer.from_file(os.path.join(model, VOCABULARY_FILE))

    def oddness(words: list[str]) -> tuple[bool, int]:
        is_plain = all(map(str.isalpha, words[:-1])) and words[0].istitle()
        return not is_plain, abs(len(words) - 12)

    lines = dict.fromkeys(line.removesuffix("<eop>") for _, line in read_lines(held_out))
    texts, hidden = [], []
    for sentence in sorted(filter(None, map(str.split, lines)), key=oddness)[:SENTENCES_TO_FILL]:
        words = [word[:20] for word in sentence[:20]]
        hidden.append(max(words[1:-1] or words, key=lambda word: (-len(tokenizer.encode(word)), len(word))))
        words[words.index(hidden[-1])] = MASK_TOKEN
        texts.append(" ".join(words))
    files.write_bytes(path, "\n".join(texts).encode())
    _run("fill", model=model, input=path, top_k=3)
    print(
        f"\nThese sentences are from the held-out text. The hidden words were {', '.join(map(repr, hidden))}."
    )


def _run(*arguments: str, **flags: Any) -> None:
    words = [*arguments, *(f"--{name}={value}" for name, value in flags.items())]
    print(f"\n$ xlnet {shlex.join(words)}", flush=True)
    if status := xlnet.run(words):
        raise SystemExit(status)


def _lines(corpus: str | None) -> Iterator[str]:
    if corpus:
        for path in find_files(corpus):
            yield from read_corpus(path)
    else:
        for document in python_documents():
            yield from (*split_paragraphs(document.splitlines()), "")


def _write_splits(lines: list[str], folder: str) -> dict[str, str]:
    """Holds out blocks of lines from all over the text."""
    block = max(1, len(lines) // BLOCKS)
    splits: dict[str, list[str]] = {"train": [], "dev": []}
    for index, line in enumerate(lines):
        splits["dev" if index // block % HELD_OUT_EVERY == 1 else "train"].append(line)
    paths = {split: os.path.join(folder, f"{split}.txt") for split in splits}
    for split, path in paths.items():
        if not files.exists(path):
            files.write_bytes(path, "\n".join(splits[split]).encode())
    return paths


COMMAND = Command(DESCRIPTION, {"Flags": FLAGS}, main)
