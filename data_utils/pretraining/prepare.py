"""Prepares one task of a corpus. This process reads the text and writes the records; workers do what lies between."""

import dataclasses
import itertools
import logging
import os
from collections import Counter
from collections.abc import Mapping, Sequence

from xlnet.data_utils.io.text_files import FilePart
from xlnet.data_utils.pretraining.chunks import END, CorpusReader, FileStats
from xlnet.data_utils.pretraining.manifest import MANIFEST_SUFFIX, Manifest
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import Progress, RecordWriter, check_folder, publish_sets
from xlnet.data_utils.pretraining.shares import Share, share_out
from xlnet.data_utils.pretraining.task_records import TaskRecords, corpus_reader
from xlnet.data_utils.pretraining.workers import OrderedMap, worker_pool, workers_for
from xlnet.data_utils.scripts import warn_of_long_words
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.progress import progress_bar

log = logging.getLogger(__name__)

UNKNOWN_SHARE_TO_WARN = 0.01
_TOKENS_TO_JUDGE = 1_000_000
_SETS_TO_NAME = 8


def prepare(config: PrepareConfig, tokenizer: Tokenizer) -> Manifest:
    """Adds this task's share of the corpus to `save_dir`, or whatever an earlier call left undone.

    Args:
        config: The corpus, the folder and the records' settings.
        tokenizer: The vocabulary that `config.settings` describes. A copy is stored with the records.

    Returns:
        The manifest of this call's set of records.
    """
    shares = share_out(config)
    config, share = dataclasses.replace(config, num_task=len(shares)), shares[config.task]
    check_folder(config.folder, config.settings)
    warn_of_text(corpus_reader(config, tokenizer), share[0], config)
    return prepare_share(config, tokenizer, share)


def prepare_share(config: PrepareConfig, tokenizer: Tokenizer, share: Share) -> Manifest:
    records = TaskRecords(config, corpus_reader(config, tokenizer))
    with worker_pool(records, config.workers or workers_for([part.path for part in share])) as ordered_map:
        checked = ordered_map(TaskRecords.file_stats, share)
        stats = list(progress_bar("Checking the corpus", iterable=checked, total=len(share), unit=" files"))
        writer = RecordWriter(config.folder, records.set_name(stats))
        if earlier := writer.finished_manifest():
            log.info("%s already holds these records.", config.folder)
            publish_sets(config.folder, {writer.name: earlier}, tokenizer.model_bytes)
            return earlier
        warn_of_overlap(config, {config.task: writer.name})
        writer.recover()
        if writer.shards:
            log.info("Continuing after the %d shards that are complete.", len(writer.shards))
        _write_with_progress(records, writer, ordered_map, share, stats)
    manifest = records.manifest(writer)
    publish_sets(config.folder, {writer.name: manifest}, tokenizer.model_bytes)
    log_summary(records.counts(writer, stats))
    return manifest


def _write_with_progress(
    records: TaskRecords,
    writer: RecordWriter,
    ordered_map: OrderedMap,
    share: Share,
    stats: Sequence[FileStats],
) -> None:
    total, seen, has_warned = sum(file_stats.lines for file_stats in stats), writer.progress, False
    first = total if writer.has_all_text else seen.next_start.line
    with progress_bar("Writing records", total=total, initial=first, unit=" lines", unit_scale=True) as bar:

        def on_chunk(progress: Progress) -> None:
            nonlocal seen, has_warned
            seen += progress
            bar.update((total if seen.next_start == END else seen.next_start.line) - bar.n)
            if not has_warned and (seen.tokens >= _TOKENS_TO_JUDGE or seen.next_start == END):
                has_warned = warn_of_unknown_tokens(seen.unknown_tokens / max(seen.tokens, 1))

        records.write(writer, ordered_map, share, stats, on_chunk)


def warn_of_text(reader: CorpusReader, part: FilePart, config: PrepareConfig) -> None:
    """Tokenizes the first lines here, since a worker's warnings would go unseen."""
    if config.from_raw_text:
        reader.tokenizer.encode_batch(sample := list(itertools.islice(reader.read(part), 200)))
        if config.settings.span_unit == "word":
            warn_of_long_words(sample)


def warn_of_unknown_tokens(share: float) -> bool:
    if are_many := share >= UNKNOWN_SHARE_TO_WARN:
        log.warning(
            "%.1f%% of the tokens are <unk>: the vocabulary doesn't cover this text. "
            "`xlnet tokenizer` trains one that does.",
            100 * share,
        )
    return are_many


def warn_of_overlap(config: PrepareConfig, names: Mapping[int, str]) -> None:
    """`names` are those of this run's sets, by task. Other sets may hold the same text, unless they are other tasks."""
    ours, earlier = set(names.values()), []
    for path, other in check_folder(config.folder, config.settings).items():
        stem = path.removesuffix(MANIFEST_SUFFIX)
        is_shared_alike = (other.num_task, other.cut_files) == (config.num_task, config.cut_files)
        is_same_pass = (other.split, other.pass_id) == (config.split, config.pass_id)
        if (
            is_same_pass
            and os.path.basename(stem) not in ours
            and (other.task in names or not is_shared_alike)
        ):
            earlier.append(f"{stem}*")
    if earlier:
        more = f" and {len(earlier) - _SETS_TO_NAME:,} more sets" if len(earlier) > _SETS_TO_NAME else ""
        log.warning(
            "Adding to the records of an earlier run; training reads both. "
            f"To replace them, delete {' '.join(earlier[:_SETS_TO_NAME])}{more}"
        )


def log_summary(counts: Counter[str]) -> None:
    log.info(
        f"Read {counts['tokens']:,} tokens, {counts['unknown_tokens'] / counts['tokens']:.2%} of them unknown, "
        f"in {counts['documents']:,} documents. "
        f"Left over at the end, too few for another example: {counts['left_over_tokens']}."
    )
