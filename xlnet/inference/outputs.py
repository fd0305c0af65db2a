"""Writes embeddings, scores and filled texts as JSON Lines, TSV or NumPy arrays, one text at a time."""

import contextlib
import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from xlnet import files
from xlnet.data_utils.io.tsv import as_cell, printable, tsv_lines
from xlnet.inference.embedding import Embedding
from xlnet.inference.filling import Candidate
from xlnet.inference.generation import Continuation
from xlnet.inference.runner import Text
from xlnet.inference.scoring import Score


def write(path: str | None, lines: Iterable[str]) -> None:
    """Writes to a file, which appears once complete, or else to standard output, which gets each line at once."""
    if not path or path == "-":
        for line in lines:
            print(line, end="", flush=line.endswith("\n"))
        return
    with files.created(path) as file:
        for line in lines:
            file.write(line.encode())


def score_lines(results: Iterable[tuple[Text, Score]], *, as_json: bool, pieces: bool) -> Iterator[str]:
    """Yields each text's score and, with `pieces`, each token's."""
    for index, (text, score) in enumerate(results):
        if as_json:
            fields = {"text": text.first, "length": len(score.pieces), **vars(score)}
            if not pieces:
                del fields["pieces"], fields["piece_log_probs"]
            yield _json_line(fields)
            continue
        if index == 0:
            yield "index\tlog_prob\tperplexity\tlength\ttext\n"
        perplexity = "" if score.perplexity is None else f"{score.perplexity:.2f}"
        yield _row(index, f"{score.log_prob:.4f}", perplexity, len(score.pieces), as_cell(text.first))
        if pieces:
            for token, log_prob in zip(score.pieces, score.piece_log_probs, strict=True):
                yield _row("", f"{log_prob:.4f}", "", "", as_cell(token))


def candidate_lines(results: Iterable[tuple[Text, list[Candidate]]], *, as_json: bool) -> Iterator[str]:
    """Yields the candidates for each text's mask tokens."""
    for index, (text, candidates) in enumerate(results):
        if as_json:
            yield _json_line({"text": text.first, "candidates": [vars(each) for each in candidates]})
            continue
        if index == 0:
            yield "index\tprobability\tfills\ttext\n"
        for each in candidates:
            yield _row(index, f"{each.probability:.4g}", as_cell(" ".join(each.fills)), as_cell(each.text))
        if not candidates:
            yield _row(index, "", "", "")


def continuation_lines(results: Iterable[tuple[Text, list[Continuation]]], *, as_json: bool) -> Iterator[str]:
    """Yields each continuation as one line, with its line breaks escaped."""
    for text, continuations in results:
        for each in continuations:
            yield _json_line({"prompt": text.first, **vars(each)}) if as_json else printable(each.text) + "\n"


def embedding_lines(embeddings: Iterable[Embedding]) -> Iterator[str]:
    """Yields a JSON object for each embedding. Its tokens' vectors come one by one: as text they are large."""
    for embedding in embeddings:
        line = _json_line(_fields(embedding))
        if embedding.vectors is None:
            yield line
            continue
        yield line.removesuffix("}\n") + ', "vectors": ['
        for index, vector in enumerate(embedding.vectors):
            yield (", " if index else "") + json.dumps(_as_floats(vector))
        yield "]}\n"


def write_embedding_array(path: str, embeddings: Iterable[Embedding], d_model: int, *, pieces: bool) -> None:
    """Writes the texts' vectors to NAME.npy or, with `pieces`, the tokens' vectors.

    NAME.pieces.jsonl then gets the other fields, and the row at which each text's vectors `start`.
    """
    index_file = files.created(f"{path[:-4]}.pieces.jsonl") if pieces else contextlib.nullcontext()
    # The header needs the number of rows, so they wait on disk.
    with index_file as index, files.created(path) as file, tempfile.TemporaryFile() as rows:
        count = 0
        for embedding in embeddings:
            if index is not None:
                index.write(_json_line({"start": count} | _fields(embedding)).encode())
            vectors = embedding.vector[None] if embedding.vectors is None else embedding.vectors
            rows.write(vectors.astype("<f4").tobytes())
            count += len(vectors)
        header = {"descr": "<f4", "fortran_order": False, "shape": (count, d_model)}
        np.lib.format.write_array_header_1_0(file, header)
        rows.seek(0)
        shutil.copyfileobj(rows, file)


def _fields(embedding: Embedding) -> dict[str, object]:
    fields = vars(embedding) | {"vector": _as_floats(embedding.vector), "vectors": None}
    return {name: value for name, value in fields.items() if value is not None}


def _as_floats(vector: np.ndarray) -> list[float]:
    """Returns the values with only the digits that a float32 has."""
    return [float(f"{value:.9g}") for value in vector.tolist()]


def _json_line(content: Any) -> str:
    return json.dumps(content) + "\n"


def _row(*cells: object) -> str:
    return tsv_lines([cells])
