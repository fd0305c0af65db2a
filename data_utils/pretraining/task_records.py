"""One task's text -> lines -> tokens -> chunks -> examples with their targets and order -> shards.

Each chunk draws from its own seed, so the bytes depend neither on who does the work nor on interruptions.
Only `serialize` needs TensorFlow, so a process that leaves it to workers needn't wait for that to load.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from xlnet.data_utils.io.text_files import FilePart
from xlnet.data_utils.pretraining.chunks import Chunk, CorpusReader, FileStats, LineBatch, split_into_chunks
from xlnet.data_utils.pretraining.manifest import FORMAT_VERSION, Manifest
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import Progress, RecordWriter, SerializedChunk, SerializedSpan
from xlnet.data_utils.pretraining.records import as_file_content, serialize_records
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig
from xlnet.data_utils.pretraining.sequences import EncodedText, count_sequences, make_sequences
from xlnet.data_utils.pretraining.shares import Share
from xlnet.data_utils.pretraining.workers import OrderedMap
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.lazy_tensorflow import tf
from xlnet.settings import fields_in
from xlnet.symbols import UNK_ID


def corpus_reader(config: PrepareConfig, tokenizer: Tokenizer) -> CorpusReader:
    return CorpusReader(
        tokenizer, config.corpus_format, config.from_raw_text, config.settings.use_eod, config.reading
    )


@dataclasses.dataclass(frozen=True)
class TaskRecords:
    """Makes the records of `config.task`. Workers may run `file_stats`, `encode` and `serialize`."""

    config: PrepareConfig
    reader: CorpusReader

    def set_name(self, stats: Sequence[FileStats]) -> str:
        """Returns a name that is equal for runs that write equal bytes, wherever the corpus lies."""
        config, ignored = (
            self.config,
            {"input_glob": "", "save_dir": "", "corpus_format": "", "workers": None},
        )
        recipe = vars(config) | ignored | {"settings": dataclasses.astuple(config.settings)}
        del recipe["reading"], recipe["cut_files"]
        digest = hashlib.sha256(repr((FORMAT_VERSION, tuple(recipe.values()))).encode())
        for file_stats in stats:
            digest.update(file_stats.sha256 if file_stats.lines else b"")
        return f"{config.split}-{config.task}-{config.pass_id}-{digest.hexdigest()[:12]}"

    def write(
        self,
        writer: RecordWriter,
        ordered_map: OrderedMap,
        share: Share,
        stats: Sequence[FileStats],
        on_chunk: Callable[[Progress], None] = lambda progress: None,
    ) -> None:
        """Writes the shards that `writer` lacks. `on_chunk` gets each chunk's own progress."""
        if writer.has_all_text:
            return
        config, (line, token) = self.config, writer.progress.next_start
        line_batches = ordered_map(TaskRecords.encode, self.reader.line_batches(share, stats, line))
        texts = split_into_chunks(
            line_batches, config.settings, config.examples_per_chunk, first=writer.progress.chunks, skip=token
        )

        def serialized() -> Iterator[SerializedChunk]:
            for chunk in ordered_map(TaskRecords.serialize, texts):
                on_chunk(chunk.progress)
                yield chunk

        for first in (chunks := serialized()):
            if first.spans:
                writer.write_shard(
                    itertools.chain([first], itertools.islice(chunks, config.chunks_per_shard - 1))
                )
            elif writer.shards:  # the tail, alone and too short for an example
                writer.progress += first.progress
            else:
                source = (
                    config.input_glob
                    if config.num_task == 1
                    else f"task {config.task} of {config.input_glob}"
                )
                raise InputError(
                    f"{source} gives {first.progress.tokens:,} tokens, and one example of "
                    f"`seq_len={config.settings.seq_len}` needs {config.settings.text_len}. Add text, or lower it."
                )

    def manifest(self, writer: RecordWriter) -> Manifest:
        fields = fields_in(Manifest, vars(self.config))
        fields["cut_files"] &= self.config.num_task != 1
        return Manifest(shards=tuple(writer.shards), **fields)

    def counts(self, writer: RecordWriter, stats: Sequence[FileStats]) -> Counter[str]:
        settings, progress = self.config.settings, writer.progress
        return Counter(
            documents=sum(file_stats.documents for file_stats in stats),
            tokens=progress.tokens,
            unknown_tokens=progress.unknown_tokens,
            left_over_tokens=(progress.tokens - settings.text_len) % settings.reuse_len,
        )

    def file_stats(self, part: FilePart) -> FileStats:
        return self.reader.file_stats(part)

    def encode(self, batch: LineBatch) -> tuple[int, EncodedText]:
        return self.reader.encode(batch)

    def serialize(self, chunk: Chunk) -> SerializedChunk:
        """Returns a chunk's records: a forward record span and, with bi_data, a reversed one."""
        config, text = self.config, chunk.text
        rng = np.random.default_rng([config.seed, config.task, config.pass_id, chunk.number])
        spans = []
        if count_sequences(len(text), config.settings):
            spans.append(self._span(text, False, rng))
            if config.settings.bi_data:
                spans.append(self._span(text.reversed(), True, rng))
        unknown = np.count_nonzero(text.ids[len(text) - chunk.new_tokens :] == UNK_ID)
        return SerializedChunk(spans, Progress(chunk.next_start, 1, chunk.new_tokens, int(unknown)))

    def _span(self, text: EncodedText, is_reversed: bool, rng: np.random.Generator) -> SerializedSpan:
        settings = self.config.settings
        examples = make_sequences(text, settings, rng)
        token_ids = examples["token_ids"]
        seeds = rng.integers(2**63, size=(len(token_ids), 2))
        with tf.device("/CPU:0"):
            targets, order = _traced_sampler(settings.seq_len, settings.sampler)(
                token_ids, self.reader.tokenizer.word_starts, seeds, np.full(len(token_ids), is_reversed)
            )
        records = serialize_records(examples | {"targets": targets.numpy(), "order": order.numpy()})
        return SerializedSpan(as_file_content(records), len(records), is_reversed)


@functools.lru_cache(maxsize=8)
def _traced_sampler(seq_len: int, sampler: SamplerConfig) -> Callable[..., tuple[tf.Tensor, tf.Tensor]]:
    from xlnet.data_utils.pretraining.sampler import sample_targets_and_order

    def sample(token_ids: tf.Tensor, word_starts: tf.Tensor, *draws: tf.Tensor) -> tuple[tf.Tensor, ...]:
        return sample_targets_and_order(token_ids, word_starts, sampler, *draws)

    signature = [
        tf.TensorSpec([None, seq_len], tf.int32),
        tf.TensorSpec([None], tf.bool),
        tf.TensorSpec([None, 2], tf.int64),
        tf.TensorSpec([None], tf.bool),
    ]
    return tf.function(sample, input_signature=signature, autograph=False)
