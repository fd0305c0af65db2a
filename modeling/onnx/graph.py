"""Writes ONNX nodes as function calls. Several graphs share one file of weights."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO

import numpy as np
import onnx
from onnx import helper, numpy_helper

OPSET, IR_VERSION = 20, 9
FLOAT, INT32, INT64, BOOL = (getattr(onnx.TensorProto, name) for name in ("FLOAT", "INT32", "INT64", "BOOL"))
# Without VNNI, x86 adds two products of a uint8 and an int8 in 16 bits, and larger weights would overflow there.
_LARGEST_INT8_WEIGHT = 64
_PAGE_BYTES = 1 << 16  # so that every system can map a weight, and read only the pages in use

Value = str  # the name of a node's output


class WeightFile:
    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file, self._name, self._size = file, name, 0
        self._written: dict[str, onnx.TensorProto] = {}

    def tensor(self, name: str, array: Callable[[], np.ndarray]) -> onnx.TensorProto:
        if name not in self._written:
            self._written[name] = tensor = numpy_helper.from_array(np.ascontiguousarray(array()), name)
            if (length := len(tensor.raw_data)) > 1024:
                gap = -self._size % _PAGE_BYTES
                self._file.write(bytes(gap) + tensor.raw_data)
                onnx.external_data_helper.set_external_data(tensor, self._name, self._size + gap, length)
                tensor.ClearField("raw_data")
                # Only a copy frees the bytes.
                self._written[name] = onnx.TensorProto.FromString(tensor.SerializeToString())
                self._size += gap + length
        return self._written[name]


class Graph:
    """`graph.Add(x, 1.0)` adds that node and returns its output. Arguments that are no names become constants."""

    ONE = numpy_helper.from_array(np.ones(1, np.float32))

    def __init__(
        self, weights: Mapping[str, np.ndarray], file: WeightFile, *, is_int8: bool, layer_norm_eps: float
    ) -> None:
        self._layer_norm_eps = layer_norm_eps
        self.weights, self.is_int8, self._file = weights, is_int8, file
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[str, onnx.TensorProto] = {}
        self._numbers = itertools.count()

    def __getattr__(self, op: str) -> Callable[..., Any]:
        def add(*arguments: Any, outputs: int = 1, **attributes: Any) -> Any:
            names = [f"{op}_{next(self._numbers)}" for _ in range(outputs)]
            self._nodes.append(
                helper.make_node(op, [*map(self._value, arguments)], names, names[0], **attributes)
            )
            return names if outputs > 1 else names[0]

        return add

    def input(self, name: str, kind: int, shape: Sequence[int | str] | None) -> Value:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def weight(self, name: str, array: Callable[[], np.ndarray] | None = None) -> Value:
        """Returns the model's weight of this name, or one that is derived from them."""
        self._constants[name] = self._file.tensor(name, array or (lambda: self.weights[name]))
        return name

    def size(self, x: Value, axis: int) -> Value:
        """Returns the length of an axis, as [1]."""
        return self.Shape(x, start=axis, end=axis + 1)

    def linear(self, x: Value, name: str, kernel: Callable[[], np.ndarray] | None = None) -> Value:
        """Returns `x @ kernel`. In int8, each column has its own scale, and `x` is quantized as it comes."""
        array = kernel or (lambda: self.weights[name])
        if not self.is_int8:
            return self.MatMul(x, self.weight(name, array))
        integers, scales = self._quantized(name, array, axis=0, largest=_LARGEST_INT8_WEIGHT)
        x, scale, zero = self.DynamicQuantizeLinear(x, outputs=3)
        return self.Mul(self.Cast(self.MatMulInteger(x, integers, zero), to=FLOAT), self.Mul(scale, scales))

    def lookup(self, name: str, ids: Value) -> Value:
        if not self.is_int8:
            return self.Gather(self.weight(name), ids)
        integers, scales = self._quantized(name, lambda: self.weights[name], axis=1, largest=127)
        return self.Mul(
            self.Cast(self.Gather(integers, ids), to=FLOAT), self.Unsqueeze(self.Gather(scales, ids), [-1])
        )

    def norm(self, x: Value, name: str) -> Value:
        return self.LayerNormalization(
            x, self.weight(f"{name}/gamma"), self.weight(f"{name}/beta"), epsilon=self._layer_norm_eps
        )

    @contextlib.contextmanager
    def subgraph(self) -> Iterator[Callable[[Sequence[tuple[Value, int]]], onnx.GraphProto]]:
        """For the body of an If or a Loop. Yields a function that makes it of its outputs and their types."""
        outer, self._nodes, self._inputs = (self._nodes, self._inputs), [], []

        def finish(outputs: Sequence[tuple[Value, int]]) -> onnx.GraphProto:
            infos = [
                helper.make_tensor_value_info(self.Identity(value), kind, None) for value, kind in outputs
            ]
            return helper.make_graph(self._nodes, f"body_{next(self._numbers)}", self._inputs, infos)

        yield finish
        self._nodes, self._inputs = outer

    def model(self, outputs: Mapping[str, tuple[Value, Sequence[int | str]]]) -> bytes:
        """Returns the file's content. `outputs` have their shapes; those named *_index are integers."""
        self._nodes += [helper.make_node("Identity", [value], [name]) for name, (value, _) in outputs.items()]
        infos = [
            helper.make_tensor_value_info(name, INT32 if name.endswith("_index") else FLOAT, shape)
            for name, (_, shape) in outputs.items()
        ]
        graph = helper.make_graph(self._nodes, "xlnet", self._inputs, infos, list(self._constants.values()))
        return helper.make_model(
            graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION
        ).SerializeToString()

    def _quantized(
        self, name: str, array: Callable[[], np.ndarray], axis: int, largest: int
    ) -> tuple[Value, Value]:
        def scales() -> np.ndarray:
            return np.maximum(np.abs(array()).max(axis=axis), 1e-12) / np.float32(largest)

        integers = self.weight(
            f"{name}/int8", lambda: np.rint(array() / np.expand_dims(scales(), axis)).astype(np.int8)
        )
        return integers, self.weight(f"{name}/scales", scales)

    def _value(self, argument: Any) -> Value:
        if isinstance(argument, str):
            return argument
        array, name = np.asarray(argument), f"constant_{next(self._numbers)}"
        self._constants[name] = numpy_helper.from_array(
            array.astype(np.float32) if array.dtype == float else array, name
        )
        return name
