"""Classification examples and labels."""

import dataclasses
import functools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple, get_args

import numpy as np

from xlnet.data_utils.io.columns import Columns
from xlnet.errors import InputError

Problem = Literal["classes", "regression", "multi_label"]
PROBLEMS = get_args(Problem)
MAX_LABELS = 10_000  # more than this suggests the wrong column


class Example(NamedTuple):
    """A text or a pair of texts, with its label if that is known."""

    text: str
    text_b: str | None
    label: int | float | tuple[float, ...] | None  # a class index, a number, or several of either
    id: str | None = None


class Examples(list[Example]):
    """A list that knows where it came from, as its Dataset does."""

    columns: Columns | None = None
    has_ids = False
    rows: Sequence[int] = ()


@dataclasses.dataclass(frozen=True)
class Labels:
    """The kind of problem, and the names of the outputs in their order. Regression to one number needs none."""

    problem: Problem
    names: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "names", tuple(self.names))  # JSON gives a list
        if self.problem not in PROBLEMS:
            raise InputError(f"Unknown kind of problem {self.problem!r}; use one of {', '.join(PROBLEMS)}.")
        fewest = {"regression": 0, "multi_label": 1, "classes": 2}[self.problem]
        if not fewest <= len(self.names) <= MAX_LABELS:
            raise InputError(
                f"There are {len(self.names):,} label names, but {self.problem!r} needs from {fewest} "
                f"to {MAX_LABELS:,}. Check the labels."
            )
        if len({spelling(name) for name in self.names} - {""}) < len(self.names):
            raise InputError(f"The label names {self.names!r:.200} hold an empty or repeated one; remove it.")

    @property
    def outputs(self) -> int:
        return len(self.names) or 1

    @property
    def shape(self) -> list[int]:
        """That of one example's target."""
        has_several = self.problem == "multi_label" or (self.problem == "regression" and self.outputs > 1)
        return [self.outputs] if has_several else []

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, index: int) -> str:
        return self.names[index]

    def __bool__(self) -> bool:
        return True  # also for regression, which may have no names

    def find(self, name: str) -> int | None:
        """Returns a label's index. Its case matters only where two labels differ in nothing else."""
        matches = _by_key(self.names).get(label_key(name), {})
        return next(iter(matches.values())) if len(matches) == 1 else matches.get(spelling(name))

    def targets(self, examples: Sequence[Example]) -> np.ndarray:
        """Returns the labels as float32 in [n, *shape], with 0 and 1 for several labels. A missing one is 0."""
        if self.problem == "multi_label":
            return np.array([np.isin(range(self.outputs), each.label or ()) for each in examples], np.float32)
        return np.array([each.label or np.zeros(self.shape) for each in examples], np.float32)


@functools.lru_cache(maxsize=2 * MAX_LABELS)
def spelling(name: str) -> str:
    """Normalises a label but for its case: `Spam ` is `Spam`, and `1.0` is `1`."""
    name = unicodedata.normalize("NFKC", name)
    if whole := re.fullmatch(r"([+-]?\d{1,18})([.,]0{1,2})?", name.strip(), re.ASCII):
        return str(int(whole[1]))
    return " ".join(name.split())


def label_key(name: str) -> str:
    return spelling(name).casefold()


@functools.lru_cache(maxsize=8)
def _by_key(names: tuple[str, ...]) -> dict[str, dict[str, int]]:
    indices: dict[str, dict[str, int]] = {}
    for index, name in enumerate(names):
        indices.setdefault(label_key(name), {})[spelling(name)] = index
    return indices


def allowed_problems(is_regression: bool | None, multi_label: bool | None) -> tuple[Problem, ...]:
    """Returns the kinds of problem that the user's settings, on or off, leave open."""
    if is_regression and multi_label:
        raise InputError("`is_regression` and `multi_label` don't go together; leave one out.")
    stated = {"regression": is_regression, "multi_label": multi_label}
    return tuple(
        [each for each in PROBLEMS if stated.get(each)]
        or [each for each in PROBLEMS if each not in stated or stated[each] is None]
    )
