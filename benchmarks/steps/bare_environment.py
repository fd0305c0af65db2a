"""Lets the checkout be imported where only JAX, Keras, PyTorch and transformers are installed. Import it first."""

import importlib.util
import os
import sys
from pathlib import Path
from unittest import mock

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT))
os.environ["KERAS_BACKEND"] = "jax"


class _Struct:
    def __init_subclass__(cls, **options: object) -> None:
        pass


# The tasks import these to read users' files and vocabularies. A step on made-up batches calls neither.
for name in ("msgspec", "sentencepiece"):
    if not importlib.util.find_spec(name):
        sys.modules[name] = mock.MagicMock(Struct=_Struct)
