"""XLNet (Yang et al. 2019) on TensorFlow 2 and Keras 3.

The public API is `__all__` here, in `xlnet.hooks` and in each package of `xlnet.tasks`, and the classes of
`xlnet.errors`. Of these classes, what docs/python.md and their docstrings name stays; other members may change.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from xlnet import hooks
    from xlnet.converting import convert
    from xlnet.data_utils.pretraining.sampler import sample_permutation
    from xlnet.data_utils.tokenizer import Tokenizer
    from xlnet.errors import InputError
    from xlnet.estimator import Estimator
    from xlnet.fine_tuning import finetune
    from xlnet.inference.trained_model import TrainedModel, load
    from xlnet.modeling.backbone import XLNet
    from xlnet.modeling.config import XLNetConfig, XLNetOptions
    from xlnet.modeling.language_model import PermutationLanguageModel
    from xlnet.modeling.masks import expand_example
    from xlnet.tasks.finetuning import FineTuningTask
    from xlnet.training.config import RunConfig
    from xlnet.training.hooks import Hook
    from xlnet.training.optimizer import OptimizerConfig
    from xlnet.training.task import Task
    from xlnet.warm_starting import warmstart

# Names load on first use, so that `xlnet --help` needn't wait for TensorFlow.
_MODULES = {
    "Estimator": "estimator",
    "FineTuningTask": "tasks.finetuning",
    "Hook": "training.hooks",
    "InputError": "errors",
    "OptimizerConfig": "training.optimizer",
    "PermutationLanguageModel": "modeling.language_model",
    "RunConfig": "training.config",
    "Task": "training.task",
    "Tokenizer": "data_utils.tokenizer",
    "TrainedModel": "inference.trained_model",
    "XLNet": "modeling.backbone",
    "XLNetConfig": "modeling.config",
    "XLNetOptions": "modeling.config",
    "convert": "converting",
    "expand_example": "modeling.masks",
    "finetune": "fine_tuning",
    "load": "inference.trained_model",
    "sample_permutation": "data_utils.pretraining.sampler",
    "warmstart": "warm_starting",
}
__all__ = [*_MODULES, "__version__", "hooks"]


def __getattr__(name: str) -> Any:
    if name in ("errors", "hooks"):
        return importlib.import_module(f"xlnet.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'xlnet' has no attribute {name!r}")
    return getattr(importlib.import_module(f"xlnet.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
