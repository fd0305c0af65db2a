"""Finds the flag files under recipes/ from any folder, also in an installed copy."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

_HOME = Path(__file__).resolve().parent
_RECIPE = re.compile(r"(--?flagfile=)?(recipes/[\w./-]+)")


def with_recipes_found(arguments: Sequence[str]) -> list[str]:
    """A file of the user's own at that path comes first."""
    found = list(arguments)
    for index, argument in enumerate(arguments):
        match = _RECIPE.fullmatch(argument)
        is_flagfile = match and (match[1] or (index and arguments[index - 1].lstrip("-") == "flagfile"))
        if match and is_flagfile and not os.path.exists(match[2]) and (_HOME / match[2]).exists():
            found[index] = f"{match[1] or ''}{_HOME / match[2]}"
    return found
