"""The errors that commands report in a few lines, without a traceback."""

BAD_INPUT_STATUS = 2
# Stands between a shard's path and its count of records, in the error that the input pipeline raises.
SHARD_COMPLAINT = " is cut short, corrupt or no longer readable. Records expected: "
_KEPT_AT_EACH_END = 800


class InputError(ValueError):
    """Something that the user can put right. The message names the place, the value and the remedy."""

    def __init__(self, message: str) -> None:
        if len(message) > 2 * _KEPT_AT_EACH_END:  # a huge value would bury the place and the remedy
            message = f"{message[:_KEPT_AT_EACH_END]} … {message[-_KEPT_AT_EACH_END:]}"
        super().__init__(message)


class MissingError(InputError):
    """A file or a model is absent, or has been replaced since it was opened."""


class AccessError(InputError):
    """A store refused or failed, or another host was lost. That never counts as a file's damage or absence."""


class DiskFullError(AccessError):
    """A file can't be written for lack of space. Once there is some, the same call resumes the run."""


class OutOfMemoryError(InputError):
    """A device ran out of memory. The same call would again, so change the batch, the length or the precision."""


class DivergenceError(InputError):
    """The loss or its gradient is no longer finite. The checkpoints are from before that."""


class Preempted(KeyboardInterrupt):
    """SIGTERM or Ctrl-C stopped training after a checkpoint was saved. The same call resumes the run."""
