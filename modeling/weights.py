"""Weights by stable names, such as backbone/layer_0/attention/query, and loading that accounts for each."""

from __future__ import annotations

import logging
import re
from collections.abc import Collection, Iterable, Iterator, Mapping

import numpy as np

from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.lazy import keras
from xlnet.modeling.checkpoints.lora import FACTOR

log = logging.getLogger(__name__)


def named_weights(model: keras.Layer, prefix: str = "") -> dict[str, keras.Variable]:
    """Returns a model's weights by their paths in the layer tree, after `prefix`.

    Keras's own paths depend on where a layer happened to be built. A shared weight takes its first path.
    """
    first_seen: dict[int, tuple[str, keras.Variable]] = {}
    for name, variable in _walk(model, prefix):
        first_seen.setdefault(id(variable), (name, variable))
    return dict(first_seen.values())


def _walk(layer: keras.Layer, prefix: str) -> Iterator[tuple[str, keras.Variable]]:
    if getattr(layer, "has_numbered_weights", False):
        for number, variable in enumerate(layer.weights):
            yield f"{prefix}{number}/{variable.name.rstrip('_0123456789')}", variable
        return
    for child in _sublayers(layer):
        yield from _walk(child, f"{prefix}{child.name}/")
    for variable in layer.weights:
        yield prefix + variable.name, variable


def _sublayers(layer: keras.Layer) -> list[keras.Layer]:
    """Returns the layers in the attributes of `layer`, or in lists there. Keras lists them only for models."""
    if isinstance(layer, keras.Model):
        return layer.layers
    lists = (value if isinstance(value, list) else [value] for value in vars(layer).values())
    return list(
        {id(item): item for items in lists for item in items if isinstance(item, keras.Layer)}.values()
    )


def weight_arrays(model: keras.Layer, prefix: str = "") -> Arrays:
    """Returns the values of `named_weights` in NumPy. They are not copied, and so may be read-only."""
    weights = named_weights(model, prefix)
    return {name: np.asarray(keras.ops.copy(variable.value)) for name, variable in weights.items()}


def load_weights(
    model: keras.Layer,
    arrays: Arrays,
    *,
    source: str,
    prefix: str = "",
    may_be_new: Collection[str] = (),
    has_backbone: bool = False,
) -> None:
    """Sets every weight of `model`, or raises InputError and sets none.

    Args:
        model: The model to load into.
        arrays: The stored weights by name. Those that are used are taken out of it, so that no weight is held twice.
            Heads that the model lacks are reported and skipped.
        source: Where they came from, for messages.
        prefix: What comes before the model's own names, such as "backbone/".
        may_be_new: Heads that may be absent, but only completely. They keep their initial weights.
        has_backbone: Whether that is loaded already.
    """
    variables = named_weights(model, prefix)
    if has_backbone:
        variables, arrays = (
            {name: each[name] for name in each if _head(name) != "backbone"} for each in (variables, arrays)
        )
    new_heads = set(may_be_new) & set(map(_head, variables)) - set(map(_head, arrays))
    new_factors = [name for name in variables if FACTOR.fullmatch(name) and name not in arrays]
    wanted = {
        name: each
        for name, each in variables.items()
        if _head(name) not in new_heads and name not in new_factors
    }
    unused = [name for name in arrays if name not in variables]
    _check_fit(wanted, arrays, [name for name in unused if _head(name) == "backbone"], source)
    for name, variable in wanted.items():
        variable.assign(arrays.pop(name))
    for name in new_factors:
        if name.endswith("b"):  # so that they add nothing
            variables[name].assign(np.zeros(variables[name].shape, "float32"))
    report = f"Loaded {len(wanted)} weights from {source}."
    if new_heads:
        report += f" New: {', '.join(sorted(new_heads))}."
    if unused:
        report += f" Not needed: {', '.join(sorted({_head(name) for name in unused}))}."
    log.info(report)


def _check_fit(
    wanted: Mapping[str, keras.Variable], arrays: Mapping[str, np.ndarray], left_over: list[str], source: str
) -> None:
    remedy = "Use the config that it was trained with."
    for name, variable in wanted.items():
        if name in arrays and arrays[name].shape != tuple(variable.shape):
            raise InputError(
                f"{source} doesn't fit the model: {name} has shape {list(arrays[name].shape)} there, "
                f"but {list(variable.shape)} here. {remedy}"
            )
    if left_over:
        raise InputError(
            f"{source} has weights that the model has no place for: {_some(left_over)}. {remedy}"
        )
    missing = [name for name in wanted if name not in arrays]
    if any(_head(name) == "backbone" for name in missing):
        raise InputError(f"{source} lacks {_some(missing)}. {remedy}")
    if missing:
        present = ", ".join(sorted(set(map(_head, arrays))))
        raise InputError(
            f"{source} lacks {_some(missing)}, so that head is untrained (it has: {present or 'no head'}). "
            "Train it first, or use a model that was trained for this task."
        )


class Renaming:
    """Translates weight names by a table from native to foreign ones, in which `{}` matches any text."""

    def __init__(self, table: Mapping[str, str]) -> None:
        self._table = table

    def from_native(self, name: str) -> str | None:
        return _translate(name, self._table.items())

    def to_native(self, name: str) -> str | None:
        return _translate(name, ((foreign, native) for native, foreign in self._table.items()))


def _translate(name: str, pairs: Iterable[tuple[str, str]]) -> str | None:
    for source, target in pairs:
        if match := re.fullmatch("([^/]+)".join(map(re.escape, source.split("{}"))), name):
            return target.format(*match.groups())
    return None


def _head(name: str) -> str:
    return name.partition("/")[0]


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
