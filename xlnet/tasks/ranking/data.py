"""Queries with their candidate documents, from a TREC run and its files, or from WikiQA (Yang et al. 2015)."""

import dataclasses
import itertools
import logging
from collections.abc import Sequence

from xlnet.data_utils.io.corpus import find_files
from xlnet.data_utils.io.tables import ReadOptions, read_table
from xlnet.data_utils.io.text_files import read_lines
from xlnet.data_utils.io.values import BINARY_SUFFIXES, column_key, is_parquet, suffix_of
from xlnet.errors import InputError
from xlnet.settings import Settings, same_as, setting
from xlnet.tasks.ranking import trec_files

log = logging.getLogger(__name__)

_WIKIQA_COLUMNS = ("QuestionID", "Question", "SentenceID", "Sentence")


@dataclasses.dataclass(frozen=True)
class RankingSet:
    path: str
    queries: dict[str, str]
    documents: dict[str, str]
    candidates: dict[str, list[str]]  # each query's documents, in the order given
    qrels: trec_files.Qrels


@dataclasses.dataclass(frozen=True, kw_only=True)
class TrecFiles(Settings):
    queries_file: str | None = setting(
        None, "A run's queries: TREC topics, or ids and texts.", essential=True
    )
    documents_glob: str | None = setting(
        None, "Its documents: files of <DOC>s, or of ids and texts.", essential=True
    )
    qrels_file: str | None = setting(None, "Its relevance judgments.", essential=True)
    depth: int = setting(100, "How many of each query's first documents in a run are taken.", 1)
    encoding: str | None = same_as(ReadOptions, "encoding")


def read_ranking_set(path: str, trec: TrecFiles) -> RankingSet:
    """Reads a WikiQA file, or a TREC run with the texts and judgments in the files that `trec` names."""
    is_binary = suffix_of(path) in BINARY_SUFFIXES or is_parquet(path)
    opening = () if is_binary else itertools.islice(read_lines(path, trec.encoding), 20)
    if not (is_binary or any("questionid" in column_key(line) for _, line in opening)):
        return _read_trec(path, trec)
    if trec != TrecFiles(encoding=trec.encoding):
        log.warning("%s holds its own texts and labels; the settings for TREC files don't apply to it.", path)
    return _read_wikiqa(path, trec.encoding)


def _read_trec(path: str, trec: TrecFiles) -> RankingSet:
    run = trec_files.read_run(path, trec.encoding)
    if not (trec.queries_file and trec.documents_glob):
        raise InputError(f"{path} is a TREC run, which needs `queries_file` and `documents_glob`.")
    if deeper := sum(len(listed) > trec.depth for listed in run.values()):
        log.info(
            f"{path}: {deeper} queries have more than `depth={trec.depth}` documents; the rest are left out."
        )
    run = {query: listed[: trec.depth] for query, listed in run.items()}
    qrels = trec_files.read_qrels(trec.qrels_file, trec.encoding) if trec.qrels_file else {}
    queries = trec_files.read_texts([trec.queries_file], run, trec.encoding)
    unknown = [(listed[0].line, query) for query, listed in run.items() if query not in queries]
    _refuse(unknown, path, "query", trec.queries_file)
    lines = [each for listed in run.values() for each in listed]
    documents = trec_files.read_texts(
        find_files(trec.documents_glob, trec.encoding), {each.document for each in lines}, trec.encoding
    )
    unknown = [(each.line, each.document) for each in lines if each.document not in documents]
    _refuse(unknown, path, "document", trec.documents_glob)
    candidates = {query: [each.document for each in run[query]] for query in run}
    return RankingSet(path, queries, documents, candidates, qrels)


def _refuse(unknown: Sequence[tuple[int, str]], path: str, kind: str, source: str) -> None:
    if unknown:
        line, name = min(unknown)
        raise InputError(
            f"{path}:{line}: the {kind} {name!r:.80} is not in {source} ({len(unknown):,} unknown in all). "
            "Add it there, or remove it from the run."
        )


def _read_wikiqa(path: str, encoding: str | None) -> RankingSet:
    table = read_table(path, ReadOptions(header=True, encoding=encoding), _WIKIQA_COLUMNS, needs_columns=True)
    columns = [index for name in _WIKIQA_COLUMNS if (index := table.find(name)) is not None]
    label = table.find("Label")
    if len(columns) < len(_WIKIQA_COLUMNS):
        raise table.error(f"it needs WikiQA's columns {', '.join(_WIKIQA_COLUMNS)}")
    found, listed = RankingSet(path, {}, {}, {}, {}), set()
    for line, cells in table:
        place = f"{path}:{line}"
        query, question, document, sentence = ("" if cells[i] is None else str(cells[i]) for i in columns)
        for name, text, texts in ((query, question, found.queries), (document, sentence, found.documents)):
            if len(name.split()) != 1:
                raise InputError(f"{place}: the id {name!r:.80} is empty or holds a space. Correct it.")
            trec_files.add_text(texts, name, text, place)
        if (query, document) in listed:
            raise InputError(f"{place}: {document!r:.80} is listed twice for this question. Remove one.")
        listed.add((query, document))
        found.candidates.setdefault(query, []).append(document)
        if label is not None:
            trec_files.add_grade(found.qrels.setdefault(query, {}), document, str(cells[label]), place)
    if not listed:
        raise InputError(f"{path} has a header but no rows. Give a file with a sentence a row.")
    return found
