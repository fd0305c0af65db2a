"""Files as PyTorch and sentence-transformers write them, made without either."""

import io
import json
import pickle
import struct
import zipfile

MAGIC_NUMBER = 0x1950A86A20F9469CFC6C


def _value(value):
    return pickle.dumps(value, 2)[2:-1]


def tensor(key, size, shape, strides, *, offset=0, storage="FloatStorage"):
    """The instructions for one tensor."""
    identity = (
        b"(" + _value("storage") + f"ctorch\n{storage}\n".encode() + b"".join(map(_value, (key, "cpu", size)))
    )
    layout = b"".join(map(_value, (offset, shape, strides, False)))
    return (
        b"ctorch._utils\n_rebuild_tensor_v2\n("
        + identity
        + b"tQ"
        + layout
        + b"ccollections\nOrderedDict\n)RtR"
    )


def state_dict(tensors):
    entries = b"".join(_value(name) + instructions for name, instructions in tensors.items())
    return b"\x80\x02ccollections\nOrderedDict\n)R(" + entries + b"u."


def _pickled(arrays):
    return state_dict(
        {
            name: tensor(name, array.size, array.shape, tuple(stride // 4 for stride in array.strides))
            for name, array in arrays.items()
        }
    )


def zip_file(arrays, pickled=None):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("model/data.pkl", pickled or _pickled(arrays))
        for name, array in arrays.items():
            archive.writestr(f"model/data/{name}", array.tobytes())
    return file.getvalue()


def legacy_file(arrays):
    header = b"".join(pickle.dumps(each, 2) for each in (MAGIC_NUMBER, 1001, {"little_endian": True}))
    storages = b"".join(struct.pack("<q", array.size) + array.tobytes() for array in arrays.values())
    return header + _pickled(arrays) + pickle.dumps(list(arrays), 2) + storages


def write_modules(folder, mode, *others):
    names = ["Transformer", "Pooling", *others]
    modules = [
        {"type": f"sentence_transformers.models.{name}", "path": f"{i}_{name}"}
        for i, name in enumerate(names)
    ]
    (folder / "modules.json").write_text(json.dumps(modules))
    (folder / "1_Pooling").mkdir(exist_ok=True)
    (folder / "1_Pooling/config.json").write_text(json.dumps({f"pooling_mode_{mode}_tokens": True}))
