"""A command is a table of flags and a function. This file parses the one and runs the other."""

import contextlib
import dataclasses
import logging
import re
import shutil
import sys
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

from absl import flags as absl_flags
from tqdm import tqdm

from xlnet import files
from xlnet.cli import process
from xlnet.cli.flags import Flag, Flags
from xlnet.errors import BAD_INPUT_STATUS, InputError
from xlnet.lazy_tensorflow import store_errors
from xlnet.recipe_files import with_recipes_found

INTERRUPTED_STATUS = 130
BROKEN_PIPE_STATUS = 141


@dataclasses.dataclass(frozen=True)
class Command:
    description: str  # what it does, and an example
    groups: Mapping[str, Sequence[Flag]]  # by their headings in the help
    main: Callable[[Flags], None]
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # for flags shared with others
    positional: str | None = None  # a flag whose value may also be given bare

    def run(self, arguments: Sequence[str]) -> int:
        """Runs the command and returns its exit status."""
        if {"-h", "--help", "--helpshort", "--helpfull"} & set(arguments):
            print(self.help(full="--helpfull" in arguments))
            return 0
        _log_to_stderr(self._with_flags)
        try:
            self.main(self.parse(arguments))
            sys.stdout.flush()
        except InputError as error:
            return _refuse(self._with_flags(str(error)))
        except store_errors(*files.REFUSALS) as error:  # from a file that TensorFlow opens, such as a profile
            return _refuse(f"{files.reason_of(error)}. Check this account's permissions there.")
        except KeyboardInterrupt:
            print("Interrupted.", file=sys.stderr)
            return INTERRUPTED_STATUS
        except BrokenPipeError:
            return BROKEN_PIPE_STATUS
        except OSError as error:
            if error.errno not in files.NO_SPACE:
                raise
            with contextlib.suppress(OSError):
                sys.stdout.close()  # or Python would try it once more as it ends
            return _refuse(f"the output can't be written ({error.strerror}). Make room, and run it again.")
        return 0

    def _with_flags(self, text: str) -> str:
        """Below this layer, messages name a `parameter`. Here it is spelt as the --flag of that name."""
        names = "|".join(flag.name for flag in self.table)
        return re.sub(rf"`((?:{names})(?:=[^`]*)?)`", r"--\1", text)

    def run_as_script(self) -> NoReturn:
        process.exit_with(self.run(sys.argv[1:]))

    def parse(self, arguments: Sequence[str]) -> Flags:
        flags = self.define()
        try:
            _, *bare = flags(["xlnet", *with_recipes_found(arguments)])
        except (absl_flags.Error, UnicodeDecodeError) as error:
            raise InputError(f"{str(error).rstrip('.')}. --helpfull lists the flags.") from None
        if bare and self.positional and not flags[self.positional].present:
            flags[self.positional].parse(bare.pop(0))
        if bare:
            raise InputError(
                f"unexpected argument {bare[0]!r}. Write flags as --name=value, and quote patterns with *."
            )
        process.prepare(flags.flag_values_dict())
        values = {flag.name: flag.value_of(flags[flag.name]) for flag in self.table}
        return Flags(values, {name: flags[name].present for name in values})

    def help(self, *, full: bool) -> str:
        flags = self.define()
        width = min(shutil.get_terminal_size().columns, 110)
        lines = [self.description.strip()]
        for heading, group in self.groups.items():
            shown = [flag for flag in group if full or flag.essential or flag.required]
            if shown:
                lines += ["", f"{heading}:"]
                lines += [_describe(flag, flags[flag.name].default, width) for flag in shown]
        if not full:
            lines += [
                "",
                f"--helpfull lists all {len(flags)} flags. --flagfile=FILE reads flags from a file or a recipe.",
            ]
        return self._with_flags("\n".join(lines))

    @property
    def table(self) -> list[Flag]:
        return [flag for group in self.groups.values() for flag in group]

    def define(self) -> absl_flags.FlagValues:
        flags = absl_flags.FlagValues()
        for flag in self.table:
            flag.define(flags)
        for name, default in self.defaults.items():
            flags.set_default(name, default)
        return flags


def _refuse(message: str) -> int:
    print(f"error: {message}", file=sys.stderr)
    return BAD_INPUT_STATUS


def _describe(flag: Flag, default: Any, width: int) -> str:
    text = flag.help
    if isinstance(flag.kind, tuple):
        text += f" One of: {', '.join(flag.kind)}."
    if flag.required:
        text += " Required."
    elif default is True:
        text += f" --no{flag.name} turns it off."
    elif default not in (None, "", []) and default is not False:
        text += f" Default: {default}."
    return textwrap.fill(
        text, width, initial_indent=f"  --{flag.name} ".ljust(26), subsequent_indent=" " * 26
    )


def _log_to_stderr(reword: Callable[[str], str]) -> None:
    class AboveProgressBars(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            prefix = "warning: " if record.levelno >= logging.WARNING else ""
            tqdm.write(prefix + reword(record.getMessage()), file=sys.stderr)

    logger = logging.getLogger("xlnet")
    logger.handlers = [AboveProgressBars()]
    logger.setLevel(logging.INFO)
    logger.propagate = False
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
