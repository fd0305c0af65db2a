"""Warns of examples that are evaluated on after they were trained on."""

import logging
from collections.abc import Hashable, Iterable

log = logging.getLogger(__name__)


class Overlap:
    """Both methods take each example's texts, or None where those aren't known."""

    def __init__(self) -> None:
        self._trained_on: set[int] = set()

    def note_training(self, texts: Iterable[Hashable]) -> None:
        self._trained_on = {hash(each) for each in texts if each is not None}

    def warn_of_evaluation(self, texts: Iterable[Hashable]) -> None:
        known = [each for each in texts if each is not None]
        if seen := [each for each in known if hash(each) in self._trained_on]:
            log.warning(
                f"{len(seen):,} of the {len(known):,} examples to evaluate on are in the training data too, such as "
                f"{seen[0]!r:.60}, so the scores flatter the model. Remove them, or use "
                "`validation_split`, which keeps equal texts together."
            )
