"""The built-in fine-tuning tasks. A new one is a folder of xlnet/tasks/ with an entry.py, and its name here."""

import importlib
from typing import Any

BUILT_IN_TASKS = ("classification", "race", "squad", "tagging")


def built_in_entry(kind: str) -> Any:
    """Returns a task's `Entry`. It is imported by name, so that the layers below the tasks need know none of them."""
    return importlib.import_module(f"xlnet.tasks.{kind}.entry").ENTRY
