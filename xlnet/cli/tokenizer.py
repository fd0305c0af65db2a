"""`xlnet tokenizer`: trains a vocabulary."""

import itertools
import os

from xlnet import files
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.cli.prepare import CORPUS_FLAGS
from xlnet.data_utils.io.corpus import find_files, read_corpus
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.vocabulary import VocabularyConfig, train_vocabulary
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.symbols import VOCABULARY_FILE

DESCRIPTION = """
Trains a SentencePiece vocabulary with XLNet's symbols, and prints its path.

  xlnet tokenizer --input_glob='corpus/*.txt' --output=spiece.model --vocab_size=32000

The file records --uncased and --keep_accents, and later commands follow it.
"""

VOCABULARY_FLAGS = (
    Flag("output", str, None, f"The file to write, or a folder for {VOCABULARY_FILE}.", required=True),
    *flags_of(VocabularyConfig),
    Flag("overwrite", bool, False, "Replace another vocabulary at --output."),
)


def main(flags: Flags) -> None:
    paths = find_files(flags.input_glob, flags.encoding)
    output = flags.output
    if output.endswith("/") or files.is_folder(output):
        output = os.path.join(output, VOCABULARY_FILE)
    # Models are useless without the vocabulary that they were trained with.
    if files.exists(output) and not flags.overwrite:
        raise InputError(f"{output} exists. Choose another --output, or add --overwrite.")
    options = from_flags(ReadOptions, flags)
    lines = itertools.chain.from_iterable(read_corpus(path, flags.corpus_format, options) for path in paths)
    bar = progress_bar("Reading", iterable=lines, total=None, unit=" lines", unit_scale=True)
    with bar as sentences, files.created(output) as file:
        file.write(train_vocabulary(sentences, from_flags(VocabularyConfig, flags)))
    print(output)


COMMAND = Command(DESCRIPTION, {"Corpus": CORPUS_FLAGS, "Vocabulary": VOCABULARY_FLAGS}, main)
