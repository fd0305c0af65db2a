"""A TensorBoard profile of some steps of a run."""

import contextlib
import logging

from xlnet import files
from xlnet.engines.base import Engine
from xlnet.errors import InputError

log = logging.getLogger(__name__)


class Profiler(contextlib.AbstractContextManager):
    def __init__(self, engine: Engine, folder: str | None, asked: tuple[int, ...], steps: range) -> None:
        """`asked` is a first and a last step, or a count of steps to follow the one that compiles."""
        self.engine, self.folder, self.is_on = engine, folder, False
        self._profiling = contextlib.ExitStack()
        self.steps = range(0)  # by the number of steps that come before them, as the loop counts
        if len(asked) == 1:
            self.steps = steps[1 : 1 + asked[0]]
        elif asked:
            self.steps = range(max(asked[0] - 1, steps.start), min(asked[1], steps.stop))
        if asked and not self.steps and not steps.start:
            raise InputError(
                f"`profile_steps={','.join(map(str, asked))}` names none of the {steps.stop} steps of this run. "
                "Give a first and a last step, such as 10,12."
            )

    def before(self, step: int) -> None:
        if self.folder and step in self.steps and not self.is_on:
            self._profiling.enter_context(self.engine.profiling(self.folder))
            self.is_on = True
        elif step not in self.steps:
            self.__exit__()

    def __exit__(self, *_: object) -> None:
        if self.folder and self.is_on:
            self.is_on = False
            with files.writing(self.folder):
                self._profiling.close()
            log.info("The profile is written: `tensorboard --logdir=%s` shows it, with xprof.", self.folder)
