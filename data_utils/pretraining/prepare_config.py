"""The settings of `xlnet prepare`."""

import dataclasses
import os
import re

from xlnet.data_utils.io.corpus import CORPUS_FORMATS
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.pretraining.manifest import INT64_MAX, RECORDS_FOLDER, RecordSettings
from xlnet.errors import InputError
from xlnet.settings import Settings, setting


@dataclasses.dataclass(frozen=True)
class PrepareConfig(Settings):
    """What to prepare, and who does it."""

    input_glob: str = setting(
        dataclasses.MISSING,
        "The corpus: files, folders or quoted patterns, separated by commas. Files may be compressed.",
    )
    save_dir: str = setting(dataclasses.MISSING, "The records go into its tfrecords/ folder.")
    settings: RecordSettings = dataclasses.field()  # type: ignore[misc]  # those above have no default either
    corpus_format: str = setting(
        "auto",
        "What a line holds; auto judges each file by its beginning. In sentences and paragraphs, "
        "an empty line ends a document. A row of jsonl or a table is a document.",
        choices=CORPUS_FORMATS,
        essential=True,
    )
    from_raw_text: bool = setting(True, "If False, each line holds ids, with spaces between them.")
    split: str = setting("train", "What the records are for: train, dev or test.", essential=True)
    task: int | None = setting(None, "Which of the `num_task` tasks this is, from 0.", 0)
    num_task: int | None = setting(
        None, "How many tasks divide the corpus. Left out, `cut_files` makes one per 8 MiB.", 1
    )
    pass_id: int = setting(0, "Each pass over a corpus has its own random draws.", 0, INT64_MAX)
    seed: int = setting(0, "The seed of all random draws.", 0, INT64_MAX)
    workers: int | None = setting(None, "Processes. Default: one a core, fewer for a small corpus.", 1, 1024)
    examples_per_chunk: int = 512
    chunks_per_shard: int = 32
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)
    cut_files: bool = setting(
        False,
        "Make the tasks even in size, by cutting files where a document ends, and run all of them unless "
        "`task` is given. It changes the records. With `runner`, it is on unless `num_task` is given.",
    )
    runner: str = setting("", "Run all tasks on Apache Beam: DirectRunner, DataflowRunner or any other.")
    beam_options: str = setting("", "Beam's own options, as one quoted string.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.beam_options and not self.runner:
            raise InputError("`beam_options` needs `runner`, such as DirectRunner.")
        if self.task is not None and self.runner:
            raise InputError("`runner` runs every task; leave out `task`.")
        if self.task is not None and self.cut_files and not self.num_task:
            raise InputError("`cut_files` with `task` needs `num_task`. Without `task`, it runs every task.")
        if (self.task or 0) >= (self.num_task or 1):
            raise InputError(
                f"`task={self.task}` must be less than `num_task={self.num_task or 1}`: it counts from 0."
            )
        if not re.fullmatch(r"\w{1,40}", self.split, re.ASCII):
            raise InputError(f"`split={self.split!r}` must be one word, such as train, dev or test.")

    @property
    def folder(self) -> str:
        return os.path.join(self.save_dir, RECORDS_FOLDER)
