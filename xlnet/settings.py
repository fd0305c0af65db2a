"""Dataclass fields that state a setting's default, help and limits once, for Python and for its flag."""

import dataclasses
import difflib
import functools
import inspect
import math
import numbers
import os
import re
import typing
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from xlnet.errors import InputError

MAX_INT32 = 2**31 - 1
NO_EFFECT = "No effect."
PATH_NAME = re.compile(r".*(_dir|_file|_path|_glob|_ckpt|checkpoint|corpus|input|output|model|ensemble)")


def setting(
    default: Any,
    help: str,
    minimum: float | None = None,
    maximum: float | None = None,
    *,
    choices: Sequence[str] = (),
    essential: bool = False,
) -> Any:
    """Returns a dataclass field. `--help` shows the essential ones, and `--helpfull` all."""
    limits = {"minimum": minimum, "maximum": maximum, "choices": tuple(choices)}
    return dataclasses.field(default=default, metadata={"help": help, "essential": essential, **limits})


def ignored_setting(reason: str) -> Any:
    """Returns a field for a flag of the 2019 release that is accepted, and answered with why it isn't needed."""
    return setting(None, f"{NO_EFFECT} {reason}")


def same_as(config_type: Any, name: str, *, help: str = "", **changes: Any) -> Any:
    """Returns a copy of another dataclass's field, perhaps with another `default` or `help`."""
    field = config_type.__dataclass_fields__[name]
    metadata = {**field.metadata, "help": help} if help else field.metadata
    return dataclasses.field(**{"default": field.default, "metadata": metadata, **changes})


class Settings:
    """A dataclass that raises InputError if a field that `setting` made is outside its limits."""

    def __post_init__(self: Any) -> None:
        for field in dataclasses.fields(self):
            value, about = getattr(self, field.name), field.metadata
            if not about or (value is None and field.default is None):
                continue
            if about["choices"]:
                check_choice(field.name, value, about["choices"])
            elif about["minimum"] is not None or about["maximum"] is not None:
                is_whole = type_of(self.__class__, field.name) in (int, int | None)
                kind = numbers.Integral if is_whole else numbers.Real
                check_range(field.name, value, about["minimum"], about["maximum"], kind)


@functools.cache
def type_of(config_type: Any, name: str) -> Any:
    """Returns a field's type. Only its own annotation is evaluated, since others may name what isn't loaded."""
    owner = next(each for each in config_type.__mro__ if name in inspect.get_annotations(each))
    annotation = inspect.get_annotations(owner)[name]
    alone = type("Alone", (), {"__annotations__": {name: annotation}, "__module__": owner.__module__})
    return typing.get_type_hints(alone)[name]


def check_names(given: Iterable[str], known: Collection[str]) -> None:
    """Raises InputError for an unknown keyword, and names the nearest known one."""
    for name in given:
        if name not in known:
            nearest = difflib.get_close_matches(name, known, n=1, cutoff=0)[0]
            raise InputError(f"`{name}` is no setting of this task. Did you mean `{nearest}`?")


def check_choice(name: str, value: Any, choices: Sequence[str]) -> None:
    if value not in choices:
        raise InputError(f"`{name}` is {value!r}; use one of {', '.join(choices)}.")


def check_range(
    name: str, value: Any, minimum: float | None, maximum: float | None, kind: type = numbers.Integral
) -> None:
    number: Any = value if isinstance(value, kind) else math.nan
    if not -math.inf < number < math.inf:  # isfinite overflows on a huge integer
        raise InputError(
            f"`{name}={value!r}` must be a {'whole' if kind is numbers.Integral else 'finite'} number."
        )
    if minimum is not None and number < minimum:
        raise InputError(f"`{name}={value}` must be at least {minimum}.")
    if maximum is not None and number > maximum:
        raise InputError(f"`{name}={value}` must be at most {maximum}.")


def fields_in(config_type: Any, values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of `values` that name a field of the dataclass."""
    return {
        field.name: values[field.name] for field in dataclasses.fields(config_type) if field.name in values
    }


def field_names(*config_types: Any) -> set[str]:
    return {field.name for config_type in config_types for field in dataclasses.fields(config_type)}


def expanded(path: Any) -> Any:
    """Returns a path as a string without ~, which shells leave as it is in --flag=~/path, and all else as it is."""
    return os.path.expanduser(path) if isinstance(path, str | os.PathLike) else path


def as_path(value: Any, name: str) -> str:
    """The same, for what must be a path."""
    if not (isinstance(path := expanded(value), str) and path):
        raise InputError(f"`{name}` must be a path, and not {' '.join(repr(value).split()):.100}.")
    return path
