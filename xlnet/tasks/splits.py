"""Holds out a fraction of the examples: seeded, stratified, and with equal texts on one side only."""

import collections
import copy
import hashlib
from collections.abc import Hashable, Sequence
from typing import Self, TypeVar

from xlnet.errors import InputError

Item = TypeVar("Item")


class ListDataset(list[Item]):
    """A Dataset that is a list of its examples."""

    def split(self, share: float, *, seed: int = 0) -> tuple[Self, Self]:
        """Returns the examples to train on, and about `share` of them to hold out. Equal texts stay together."""
        keys = [self._text_and_stratum(example) for example in self]
        train, held_out = split_indices([key[0] for key in keys], [key[1] for key in keys], share, seed)
        return self.subset(train), self.subset(held_out)

    def _text_and_stratum(self, example: Item) -> tuple[str, Hashable]:
        return repr(example), 0

    def subset(self, indices: list[int]) -> Self:
        part = copy.copy(self)
        part[:] = [self[index] for index in indices]
        return part


def split_indices(
    texts: Sequence[str], strata: Sequence[Hashable], share: float, seed: int
) -> tuple[list[int], list[int]]:
    """Returns the indices to train on and those to hold out. The order of the examples changes neither set."""
    if not 0 < share < 1:
        raise InputError(f"`validation_split={share}` must lie between 0 and 1, such as 0.2.")
    groups = collections.defaultdict[bytes, list[int]](list)
    for index, text in enumerate(texts):
        plain = " ".join(text.casefold().split())
        groups[hashlib.sha256(f"{seed} {plain}".encode(errors="surrogatepass")).digest()].append(index)
    by_stratum = collections.defaultdict[str, list[list[int]]](list)
    for _, group in sorted(groups.items()):
        by_stratum[min(repr(strata[index]) for index in group)].append(group)
    held_out: set[int] = set()
    wanted = 0.0  # what one stratum rounds off, the next makes up for
    for _, own in sorted(by_stratum.items(), key=lambda item: (len(item[1]), item[0])):
        wanted += share * sum(map(len, own))
        for number, group in enumerate(own[1:]):  # one stays, so that every class is trained on
            if len(held_out) + len(group) / 2 <= wanted or (number == 0 and len(own) * share >= 0.5):
                held_out.update(group)
    if not held_out:
        raise InputError(
            f"`validation_split={share}` holds out none of {len(groups):,} different texts. Raise it, or add texts."
        )
    return [index for index in range(len(texts)) if index not in held_out], sorted(held_out)
