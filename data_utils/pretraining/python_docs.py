"""English prose that every Python ships, so that the quick start needs no download."""

import ast
import os
import re
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

_SKIPPED_FOLDERS = {"site-packages", "dist-packages", "test", "tests", "idle_test", "encodings", "pydoc_data"}
_DOCUMENTED = (ast.Module, ast.ClassDef, ast.FunctionDef, ast.AsyncFunctionDef)
_PARAGRAPH_BREAK = re.compile(r"\n\s*\n")
_CODE_OR_TABLE = re.compile(r">>>|::=|[-=*~]{4}|^\s*(def|class|import|from) \S+(\(|:| import|$)", re.M)
_WORD = re.compile(r"""[("“]?[A-Za-z][a-z'’-]*[)"”]?[.,;:!?]?""")
_MIN_WORDS = 4
_MIN_WORD_FRACTION = 0.75


def python_documents() -> Iterator[str]:
    """Yields the language reference's topics, then each standard module's docstrings; a paragraph a line."""
    seen: set[str] = set()
    for text in _texts():
        paragraphs = [paragraph for paragraph in dict.fromkeys(_prose(text)) if paragraph not in seen]
        seen.update(paragraphs)
        if paragraphs:
            yield "\n".join(paragraphs)


def _texts() -> Iterator[str]:
    yield from (topics[name] for name in sorted(topics))
    for folder, subfolders, names in os.walk(sysconfig.get_path("stdlib")):
        subfolders[:] = sorted(set(subfolders) - _SKIPPED_FOLDERS)
        for name in sorted(names):
            if name.endswith(".py"):
                yield "\n\n".join(_docstrings(_parse(Path(folder, name))))


def _parse(path: Path) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(path.read_bytes())
    except (OSError, SyntaxError, ValueError):  # distributions leave dead links and templates there
        return ast.Module([], [])


def _docstrings(node: ast.AST) -> Iterator[str]:
    if isinstance(node, _DOCUMENTED) and (docstring := ast.get_docstring(node)):
        yield docstring
    for child in getattr(node, "body", ()):
        yield from _docstrings(child)


def _prose(text: str) -> Iterator[str]:
    for paragraph in _PARAGRAPH_BREAK.split(text):
        words = paragraph.split()
        if len(words) < _MIN_WORDS or _CODE_OR_TABLE.search(paragraph):
            continue
        line = " ".join(words)
        plain_words = sum(bool(_WORD.fullmatch(word)) for word in words)
        if plain_words >= _MIN_WORD_FRACTION * len(words) and line.isprintable():
            yield line
