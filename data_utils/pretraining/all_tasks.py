"""Prepares all tasks of a corpus in one call. Each has the bytes that it would have if it were run by hand.

`check` and `write` are the work items, which processes of this machine or Apache Beam may run in any order, again, or
twice at once. Nothing is written until every task is checked, and readers see nothing until `publish` has ended.
"""

import dataclasses
import functools
import logging
import os
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from xlnet import files
from xlnet.data_utils.pretraining.chunks import FileStats
from xlnet.data_utils.pretraining.manifest import UNFINISHED_SUFFIX, Manifest
from xlnet.data_utils.pretraining.prepare import (
    log_summary,
    prepare_share,
    warn_of_overlap,
    warn_of_text,
    warn_of_unknown_tokens,
)
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.record_writer import RecordWriter, check_folder, publish_sets
from xlnet.data_utils.pretraining.shares import Share, share_out
from xlnet.data_utils.pretraining.task_records import TaskRecords, corpus_reader
from xlnet.data_utils.pretraining.workers import in_this_process, worker_pool, workers_for
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import AccessError
from xlnet.progress import progress_bar

log = logging.getLogger(__name__)


class CheckedTask(NamedTuple):
    task: int
    name: str  # of its set of records
    stats: list[FileStats]


class WrittenTask(NamedTuple):
    name: str
    manifest: Manifest
    counts: Counter[str]  # empty if an earlier call had finished the set


@dataclasses.dataclass(frozen=True)
class Job:
    config: PrepareConfig
    tokenizer: Tokenizer
    shares: Sequence[Share]

    @classmethod
    def of(cls, config: PrepareConfig, tokenizer: Tokenizer) -> "Job":
        """Divides the corpus, and makes the checks that need no worker."""
        shares = share_out(config)
        check_folder(config.folder, config.settings)
        warn_of_text(corpus_reader(config, tokenizer), shares[0][0], config)
        return cls(dataclasses.replace(config, num_task=len(shares)), tokenizer, shares)

    def check(self, task: int) -> CheckedTask:
        records = self._records(task)
        stats = [*map(records.file_stats, self.shares[task])]
        return CheckedTask(task, records.set_name(stats), stats)

    def write(self, checked: CheckedTask) -> WrittenTask:
        """Writes those of a task's shards that are missing. It removes nothing, since a twin may be at work too."""
        records = self._records(checked.task)
        writer = RecordWriter(self.config.folder, checked.name)
        if earlier := writer.finished_manifest():
            return WrittenTask(writer.name, earlier, Counter())
        writer.recover()
        try:
            records.write(writer, in_this_process(records), self.shares[checked.task], checked.stats)
        except AccessError:
            if not (by_twin := writer.finished_manifest()):  # publishing clears away our half-written shard
                raise
            return WrittenTask(writer.name, by_twin, Counter())
        return WrittenTask(writer.name, records.manifest(writer), records.counts(writer, checked.stats))

    def publish(self, written: Sequence[WrittenTask]) -> None:
        """Writes the manifests. Readers refuse the folder while its marker says that some are missing."""
        folder, sets = self.config.folder, {each.name: each.manifest for each in written}
        present = check_folder(folder, self.config.settings)  # a refusal must leave no marker
        marker = os.path.join(folder, min(sets) + UNFINISHED_SUFFIX)
        if any(RecordWriter(folder, name).manifest_path not in present for name in sets):
            files.write_bytes(marker, b"")
        publish_sets(folder, sets, self.tokenizer.model_bytes)
        files.remove(marker)

    def report(self, counts: Counter[str]) -> None:
        """Logs the summary of a published job."""
        if counts["tokens"]:
            warn_of_unknown_tokens(counts["unknown_tokens"] / counts["tokens"])
            log_summary(counts)
        else:
            log.info("%s already holds these records.", self.config.folder)

    def _records(self, task: int) -> TaskRecords:
        config = dataclasses.replace(self.config, task=task)
        return TaskRecords(config, corpus_reader(config, self.tokenizer))


def prepare_all_tasks(config: PrepareConfig, tokenizer: Tokenizer) -> list[Manifest]:
    """Runs every task on this machine. Each worker reads its own text, so no single reader limits them."""
    job = Job.of(config, tokenizer)
    if (count := len(job.shares)) == 1:  # all workers can help with it
        return [prepare_share(job.config, tokenizer, job.shares[0])]
    workers = min(count, config.workers or workers_for([part.path for share in job.shares for part in share]))
    bar = functools.partial(progress_bar, total=count, unit=" tasks")
    with worker_pool(job, workers) as ordered_map:
        checked = list(bar("Checking the corpus", iterable=ordered_map(Job.check, range(count))))
        warn_of_overlap(job.config, {each.task: each.name for each in checked})
        written = list(bar("Writing records", iterable=ordered_map(Job.write, checked)))
    job.publish(written)
    job.report(sum((each.counts for each in written), Counter()))
    return [each.manifest for each in written]
