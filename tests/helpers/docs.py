"""The pages of the docs, and the code on them."""

import re
import runpy
from pathlib import Path

ROOT = Path(__file__).parents[2]
PATHS = {path.name: path for path in (*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")))}
PAGES = {name: path.read_text() for name, path in PATHS.items()}


def sections(page):
    """Returns the text under the title and under each second-level heading, by that heading."""
    parts = re.split(r"^(?:\A#|##) (.*)\n", PAGES[page], flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))


def blocks(page, language, headings=None):
    """Returns the code blocks of a page, or of some of its sections."""
    text = PAGES[page] if headings is None else "".join(sections(page)[heading] for heading in headings)
    return re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.M | re.S)


def own_task(folder):
    """Returns the class of docs/python.md's own task, from a file outside the package."""
    (source,) = [block for block in blocks("python.md", "python") if "class Capitals" in block]
    (path := folder / "capitals.py").write_text(source)
    return runpy.run_path(str(path))["Capitals"]
