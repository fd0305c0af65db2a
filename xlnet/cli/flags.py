"""Flags: how one is declared or made from a config's field, and their parsed values."""

import dataclasses
import logging
import numbers
import re
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from absl import flags as absl_flags

from xlnet import files
from xlnet.errors import InputError
from xlnet.settings import NO_EFFECT, PATH_NAME, check_range, expanded, type_of

log = logging.getLogger(__name__)

Config = TypeVar("Config")

_DEFINERS: dict[Any, Callable[..., Any]] = {
    int: absl_flags.DEFINE_integer,
    float: absl_flags.DEFINE_float,
    bool: absl_flags.DEFINE_bool,
    str: absl_flags.DEFINE_string,
    list: absl_flags.DEFINE_list,
    list[int]: absl_flags.DEFINE_list,
}


@dataclasses.dataclass(frozen=True)
class Flag:
    name: str
    kind: Any  # int, float, bool, str, a comma-separated list or list[int], or a tuple of choices
    default: Any
    help: str
    minimum: float | None = None
    maximum: float | None = None
    required: bool = False
    essential: bool = False  # shown by --help; the others by --helpfull

    def define(self, parser: absl_flags.FlagValues) -> None:
        arguments = {"name": self.name, "default": self.default, "help": self.help, "flag_values": parser}
        if isinstance(self.kind, tuple):
            absl_flags.DEFINE_enum(enum_values=self.kind, case_sensitive=False, **arguments)
        else:
            _DEFINERS[self.kind](**arguments)

    def value_of(self, parsed: absl_flags.Flag) -> Any:
        """Returns the flag's value, once it is checked."""
        value: Any = parsed.value
        if self.required and value in (None, "", []):
            raise InputError(f"--{self.name} is required. {self.help}")
        if self.help.startswith(NO_EFFECT) and parsed.present:
            log.warning("--%s has no effect here.%s", self.name, self.help.removeprefix(NO_EFFECT))
        if self.kind == list[int]:
            if not all(re.fullmatch(r"[+-]?[0-9]{1,10}", each) for each in value or ()):
                raise InputError(
                    f"--{self.name}={','.join(value)} must be whole numbers, with commas between."
                )
            return tuple(map(int, value or ()))
        if value is None:
            return None
        if self.kind in (int, float):
            check_range(self.name, value, self.minimum, self.maximum, numbers.Real)
        if self.kind in (str, list) and PATH_NAME.fullmatch(self.name):
            return [*map(_as_path, value)] if self.kind is list else _as_path(value)
        return value


@dataclasses.dataclass(frozen=True)
class Flags:
    """A command's flags, as attributes or by name. They can't be changed."""

    values: Mapping[str, Any]
    times_given: Mapping[str, int]

    def given(self, *names: str) -> dict[str, Any]:
        """Returns those of the named flags that the user has set."""
        return {name: self.values[name] for name in names if self.times_given.get(name)}

    def with_values(self, values: Mapping[str, Any]) -> "Flags":
        """Returns the flags as if these values had been given too."""
        return Flags({**self.values, **values}, {**self.times_given, **dict.fromkeys(values, 1)})

    def get(self, name: str) -> Any:
        """Returns a flag's value, or None if this command has no such flag."""
        return self.values.get(name)

    def __getitem__(self, name: str) -> Any:
        return self.values[name]

    def __getattr__(self, name: str) -> Any:
        if name not in vars(self).get("values", ()):
            raise AttributeError(f"there is no flag --{name}")
        return self.values[name]


def ignored(name: str, kind: type, reason: str) -> Flag:
    """Returns a flag of the 2019 release that is accepted, and answered with the reason why it isn't needed."""
    return Flag(name, kind, None, f"{NO_EFFECT} {reason}")


def flags_of(config_type: Any, *names: str, **changes: Any) -> tuple[Flag, ...]:
    """Returns a flag for each named field of a dataclass, or for all fields that `setting` made."""
    fields = {field.name: field for field in dataclasses.fields(config_type) if field.metadata}

    def flag(field: dataclasses.Field) -> Flag:
        about, kind = dict(field.metadata), type_of(config_type, field.name)
        kind = typing.get_args(kind)[0] if isinstance(kind, types.UnionType) else kind
        if kind not in _DEFINERS:
            kind = list[int] if int in typing.get_args(kind) else list
        default = None if field.default in (dataclasses.MISSING, ()) else field.default
        default = list(map(str, default)) if isinstance(default, tuple) else default
        return Flag(field.name, about.pop("choices") or kind, **{"default": default, **about, **changes})

    return tuple(flag(fields[name]) for name in names or fields)


def from_flags(config_type: Callable[..., Config], flags: Flags, **others: Any) -> Config:
    """Fills a dataclass from the flags that bear its fields' names."""
    fields = [field.name for field in dataclasses.fields(config_type)]  # type: ignore[arg-type]
    return config_type(**{name: flags[name] for name in fields if name in flags.values} | others)


def _as_path(path: str) -> str:
    files.check_scheme(path)
    return expanded(path)
