"""The steps of a task: text -> lines -> tokens -> chunks -> examples with their targets and order -> shards.

Each chunk draws from its own seed, so the bytes depend neither on who does the work nor on interruptions. Tasks may
be checked and written in any order, again, or twice at once, and readers see nothing until `publish` has ended.
Only `_serialize` needs TensorFlow, so a process that leaves it to a `pool` of workers needn't wait for that to load.
"""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import itertools
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from xlnet.data_utils.pretraining.chunks import (
    Chunk,
    CorpusReader,
    EarlierSet,
    FileStats,
    line_batches,
    split_into_chunks,
)
from xlnet.data_utils.pretraining.corpus_tasks import CorpusTask
from xlnet.data_utils.pretraining.manifest import FORMAT_VERSION, Manifest
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import (
    RecordWriter,
    SerializedChunk,
    SerializedSpan,
    WrittenSet,
)
from xlnet.data_utils.pretraining.records import as_file_content, serialize_records
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig
from xlnet.data_utils.pretraining.sequences import EncodedText, count_sequences, make_sequences
from xlnet.data_utils.pretraining.workers import OrderedMap, in_this_process
from xlnet.errors import AccessError, InputError
from xlnet.lazy_tensorflow import tf
from xlnet.progress import progress_bar
from xlnet.settings import fields_in


class CheckedTask(NamedTuple):
    number: int
    name: str  # of its set of records
    stats: list[FileStats]


def check_task(reader: CorpusReader, task: CorpusTask, pool: OrderedMap | None = None) -> CheckedTask:
    """Reads a task's text, which finds its faults and names its set of records."""
    ordered_map = pool or in_this_process(reader)
    results = ordered_map(CorpusReader.file_stats, task.parts)
    if pool:
        results = progress_bar("Checking the corpus", iterable=results, total=len(task.parts), unit=" files")
    config, stats = reader.config, list(results)
    for other in reader.earlier:
        seed = config.seed if other.pass_id == config.pass_id else other.seed
        as_then = dataclasses.replace(config, pass_id=other.pass_id, seed=seed)
        if other.task == task.number and other.name != _set_name(as_then, task.number, stats):
            raise _stale(config, other.name, "other text, or another `seed`")
    return CheckedTask(task.number, _set_name(config, task.number, stats), stats)


def earlier_sets(config: PrepareConfig, present: Mapping[str, Manifest]) -> list[EarlierSet]:
    """Returns the folder's sets of this split. `check_task` then refuses those that hold another text."""
    sets = {name: each for name, each in present.items() if each.split == config.split}
    for name, each in sets.items():
        if (each.num_task, each.cut_files) != (config.num_task, config.cut_files and config.num_task != 1):
            raise _stale(config, name, "a corpus that was divided into other tasks")
    return [EarlierSet(name, each.task, each.pass_id, each.seed) for name, each in sets.items()]


def _stale(config: PrepareConfig, name: str, cause: str) -> InputError:
    return InputError(
        f"{config.folder} already holds {config.split} records ({name}) from {cause}, and training would read both. "
        f"To replace them, delete {os.path.join(config.folder, config.split)}-*. To train on both, use another "
        "`save_dir`, and give `xlnet pretrain` both folders."
    )


def _set_name(config: PrepareConfig, task: int, stats: Sequence[FileStats]) -> str:
    """Returns a name that is equal for runs that write equal bytes, wherever the corpus lies."""
    # With any change to the recipe, even to its blanks, a rerun would add a second copy of the corpus.
    content = (dataclasses.astuple(config.settings), "", config.from_raw_text, config.split)
    draws = (task, config.num_task, config.pass_id, config.seed, None)
    recipe = ("", "", *content, *draws, config.examples_per_chunk, config.chunks_per_shard)
    digest = hashlib.sha256(repr((FORMAT_VERSION, recipe)).encode())
    digest.update(b"".join(each.sha256 for each in stats if each.lines))
    return f"{config.split}-{task}-{config.pass_id}-{digest.hexdigest()[:12]}"


def write_task(reader: CorpusReader, task: CheckedTask, pool: OrderedMap | None = None) -> WrittenSet:
    """Writes those of a task's shards that are missing. It removes nothing, since a duplicate worker may be at work."""
    config, writer = reader.config, RecordWriter(reader.config.folder, task.name)
    if finished := writer.finished_manifest():
        return WrittenSet(task.name, finished, Counter(records=finished.count))
    writer.recover()
    try:
        if not writer.has_all_text:
            _write_shards(reader, task, writer, pool)
    except AccessError:
        if not writer.finished_manifest():  # by a duplicate worker, which removed our half-written shard
            raise
        return write_task(reader, task)
    own = {"task": task.number, "cut_files": config.cut_files and config.num_task != 1}
    manifest = Manifest(shards=tuple(writer.shards), **fields_in(Manifest, vars(config) | own))
    counts = Counter(
        records=manifest.count,
        documents=sum(each.documents for each in task.stats),
        tokens=writer.progress.tokens,
        unknown_tokens=writer.progress.unknown_tokens,
        left_over_tokens=(writer.progress.tokens - config.settings.text_len) % config.settings.reuse_len,
    )
    return WrittenSet(task.name, manifest, counts)


def _write_shards(
    reader: CorpusReader, task: CheckedTask, writer: RecordWriter, pool: OrderedMap | None
) -> None:
    config, ordered_map = reader.config, pool or in_this_process(reader)
    first_line, total = writer.progress.next_start.line, sum(each.lines for each in task.stats)
    lines = reader.lines_from(first_line, task.stats)
    options = {"initial": first_line, "unit_scale": True, "disable": not pool}
    with progress_bar("Writing records", iterable=lines, total=total, unit=" lines", **options) as lines:
        encoded = ordered_map(CorpusReader.encode, line_batches(lines, first_line))
        chunks = split_into_chunks(encoded, config.settings, config.examples_per_chunk, writer.progress)
        serialized = ordered_map(functools.partial(_serialize, task=task.number), chunks)
        for first in serialized:
            if first.spans:
                others = itertools.islice(serialized, config.chunks_per_shard - 1)
                writer.write_shard(itertools.chain([first], others))
            else:  # the tail, alone and too short for an example
                writer.progress = first.progress
    if not writer.shards:
        source = config.input_glob if config.num_task == 1 else f"task {task.number} of {config.input_glob}"
        raise InputError(
            f"{source} gives {writer.progress.tokens:,} tokens, and one example of "
            f"`seq_len={config.settings.seq_len}` needs {config.settings.text_len}. Add text, or lower it."
        )


def _serialize(reader: CorpusReader, chunk: Chunk, task: int) -> SerializedChunk:
    """Returns a chunk's records: a forward record span and, with bi_data, a reversed one."""
    config, spans = reader.config, []
    rng = np.random.default_rng([config.seed, task, config.pass_id, chunk.number])
    if count_sequences(len(chunk.text), config.settings):
        spans.append(_span(reader, chunk.text, False, rng))
        if config.settings.bi_data:
            spans.append(_span(reader, chunk.text.reversed(), True, rng))
    return SerializedChunk(spans, chunk.progress)


def _span(
    reader: CorpusReader, text: EncodedText, is_reversed: bool, rng: np.random.Generator
) -> SerializedSpan:
    settings = reader.config.settings
    examples = make_sequences(text, settings, rng)
    token_ids = examples["token_ids"]
    seeds = rng.integers(2**63, size=(len(token_ids), 2))
    with tf.device("/CPU:0"):
        targets, order = _traced_sampler(settings.seq_len, settings.sampler)(
            token_ids, reader.tokenizer.word_starts, seeds, np.full(len(token_ids), is_reversed)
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
