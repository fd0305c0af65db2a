"""Values that hold inside a `with` block, for code that lies too many calls down to be passed them."""

import contextlib
import contextvars
from collections.abc import Iterator
from typing import Any, TypeAlias

Scope: TypeAlias = Any  # a context manager, which may also decorate a function


class Scoped:
    """A value that is None outside `set_to`. Each thread has its own."""

    def __init__(self) -> None:
        self._variable = contextvars.ContextVar[Any]("scoped", default=None)
        self.get = self._variable.get

    @contextlib.contextmanager
    def set_to(self, value: Any) -> Iterator[None]:
        token = self._variable.set(value)
        try:
            yield
        finally:
            self._variable.reset(token)
