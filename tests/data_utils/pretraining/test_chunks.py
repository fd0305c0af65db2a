import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers.prepared import record_settings
from tests.helpers.vocabularies import small_vocabulary
from xlnet.data_utils.pretraining.chunks import CorpusReader, Progress, split_into_chunks
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.sequences import EncodedText, count_sequences
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.symbols import EOD_ID

SETTINGS = record_settings(seq_len=12, reuse_len=4, perm_size=4)


@given(st.lists(st.integers(0, 40), min_size=1, max_size=12), st.integers(1, 4))
def test_chunks_lose_nothing_and_can_be_continued_after_any_one(lengths, examples_per_chunk):
    ids = np.split(np.arange(sum(lengths), dtype=np.int32), np.cumsum(lengths)[:-1])
    line_batches = [(line, EncodedText(part, part % 3 == 0)) for line, part in enumerate(ids)]
    whole = list(split_into_chunks(line_batches, SETTINGS, examples_per_chunk, Progress()))

    starts = [s.text.ids[4 * n] for s in whole for n in range(count_sequences(len(s.text), SETTINGS))]
    assert starts == list(range(0, sum(lengths) - 9 + 1, 4))
    assert whole[-1].progress.tokens == sum(lengths)

    def plain(chunks):
        return [(s.number, s.text.ids.tolist(), s.progress) for s in chunks]

    for done, chunk in enumerate(whole[:-1], start=1):
        line = chunk.progress.next_start.line
        rest = split_into_chunks(line_batches[line:], SETTINGS, examples_per_chunk, chunk.progress)
        assert plain(rest) == plain(whole[done:])


def test_an_end_of_document_belongs_to_the_sentence_before_it():
    def encode(use_eod):
        config = PrepareConfig("corpus", "out", record_settings(use_eod=use_eod), from_raw_text=False)
        _, text = CorpusReader(config, Tokenizer(small_vocabulary())).encode((0, ["20 21", "22", "", "23"]))
        return text.ids.tolist(), np.flatnonzero(text.starts_sentence).tolist()

    assert encode(True) == ([20, 21, 22, EOD_ID, 23], [0, 2, 4])
    assert encode(False) == ([20, 21, 22, 23], [0, 2, 3])
