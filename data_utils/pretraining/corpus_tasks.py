"""Divides a corpus among tasks: by whole files, or evenly, by cutting files where a document ends."""

import bisect
import functools
import itertools
import logging
import re
from collections.abc import Sequence
from typing import NamedTuple

from xlnet import files
from xlnet.data_utils.io.corpus import document_boundary, find_files
from xlnet.data_utils.io.text_files import FilePart, can_be_cut, open_binary
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.errors import InputError

log = logging.getLogger(__name__)

BYTES_PER_TASK, MOST_TASKS = 8 << 20, 4096  # unless `num_task` is given
_SEARCH_BYTES = 1 << 16


class CorpusTask(NamedTuple):
    number: int
    parts: list[FilePart]


def divide_corpus(config: PrepareConfig) -> list[CorpusTask]:
    """Returns what each task reads. It follows from the files and `num_task` alone, so all machines agree."""
    paths = find_files(config.input_glob, config.reading.encoding)
    if config.cut_files:
        return _even_tasks(paths, config)
    count = config.num_task or 1
    if len(paths) < count:
        raise InputError(
            f"{config.input_glob} matches {len(paths)} files, too few for {count} tasks, which "
            "take whole files. Add `cut_files`, or lower `num_task`."
        )
    return [CorpusTask(number, [*map(FilePart, paths[number::count])]) for number in range(count)]


def _even_tasks(paths: Sequence[str], config: PrepareConfig) -> list[CorpusTask]:
    """Offsets count the bytes of all files, one after another."""
    starts = [0, *itertools.accumulate(map(files.size_of, paths))]
    total = starts[-1]
    count = config.num_task or min(-(-total // BYTES_PER_TASK), MOST_TASKS)

    @functools.cache
    def boundary_of(path: str) -> re.Pattern[bytes] | None:
        if not can_be_cut(path, config.reading.encoding):
            return None
        return document_boundary(
            path, config.corpus_format if config.from_raw_text else "sentences", config.reading
        )

    def cut_near(offset: int) -> int:
        index = bisect.bisect_right(starts, offset) - 1
        start, stop = starts[index : index + 2]
        boundary = boundary_of(paths[index])
        if boundary and (found := _find(boundary, paths[index], offset - start, total // count)):
            return start + found
        return start if offset - start < stop - offset else stop

    cuts, least = [0], max(1, total // count // 4)
    for task in range(1, min(count, total)):
        if cuts[-1] + least <= (cut := cut_near(task * total // count)) <= total - least:
            cuts.append(cut)
    if config.num_task and len(cuts) < count:
        raise InputError(
            f"{config.input_glob} has too few places to cut it into {count} even tasks; {len(cuts)} were found. "
            "Only plain text that isn't compressed is cut, where a document ends. Lower `num_task`, or leave it out."
        )

    ranges = list(itertools.pairwise([*cuts, total]))
    if (largest := max(end - begin for begin, end in ranges)) > 4 * total / count:
        log.warning(
            f"One task has {largest / total:.0%} of the corpus, so the others will wait for it. Only plain text "
            "that isn't compressed is cut, where a document ends. Decompress or split the largest files."
        )

    def parts(begin: int, end: int) -> list[FilePart]:
        indices = range(bisect.bisect_right(starts, begin) - 1, bisect.bisect_left(starts, end))
        return [
            FilePart(paths[i], max(0, begin - starts[i]), end - starts[i] if end < starts[i + 1] else None)
            for i in indices
        ]

    return [CorpusTask(number, parts(begin, end)) for number, (begin, end) in enumerate(ranges)]


def _find(boundary: re.Pattern[bytes], path: str, offset: int, within: int) -> int | None:
    """Returns where the next document starts, if that is `within` so many bytes."""
    with open_binary(path) as stream:
        for start in range(offset, offset + within, _SEARCH_BYTES // 2):  # a boundary may straddle two reads
            stream.seek(start)
            if match := boundary.search(block := stream.read(_SEARCH_BYTES)):
                return start + match.end()
            if len(block) < _SEARCH_BYTES:
                break
    return None
