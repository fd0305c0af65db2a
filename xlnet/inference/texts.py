"""A text that a model is asked about."""

from typing import NamedTuple

from xlnet.errors import InputError


class Text(NamedTuple):
    place: str  # for errors, such as notes.txt:3
    first: str
    second: str | None = None

    @property
    def parts(self) -> list[str]:
        """One string or two. As in fine-tuning, a pair whose second text is empty is a single text."""
        return [self.first, self.second] if self.second and self.second.strip() else [self.first]

    def single(self) -> str:
        if len(self.parts) > 1:
            raise InputError(f"{self.place} is a pair of texts, but only single texts can be used here.")
        return self.first
