import os
import pickle
import random

import ml_dtypes
import numpy as np
import pytest

from tests.helpers.published_models import legacy_file, state_dict, tensor, zip_file
from xlnet import InputError
from xlnet.modeling.checkpoints.huggingface import pytorch_file

ARRAYS = {"a.weight": np.arange(6, dtype="f4").reshape(2, 3), "a.bias": np.ones(2, "f4")}


def parse(pickled, **storages):
    return pytorch_file.parse(zip_file(storages or {"0": np.arange(6, dtype="f4")}, pickled), "model.bin")


@pytest.mark.parametrize("write", [zip_file, legacy_file])
def test_both_formats_give_their_tensors(write):
    np.testing.assert_equal(pytorch_file.parse(write(ARRAYS), "model.bin"), ARRAYS)


@pytest.mark.parametrize(
    ("storage", "dtype"), [("HalfStorage", "f2"), ("BFloat16Storage", ml_dtypes.bfloat16)]
)
def test_a_tensor_is_a_view_of_its_storage(storage, dtype):
    pickled = state_dict({"a": tensor("s", 7, (3, 2), (1, 3), offset=1, storage=storage)})
    found = parse(pickled, s=np.arange(7).astype(dtype))["a"]
    np.testing.assert_array_equal(found, np.array([[1, 4], [2, 5], [3, 6]], "f4"), strict=True)


def test_no_code_is_run(tmp_path):
    class Call:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    for protocol in (2, 4):
        with pytest.raises(InputError, match=r"mkdir.*only tensors"):
            parse(pickle.dumps({"a": Call()}, protocol))
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    ("pickled", "complaint"),
    [
        (pickle.dumps({"epoch": 3}, 2), "'epoch'"),
        (pickle.dumps({(1, 2): 3}, 2), "no string"),
        (state_dict({"a": tensor("0", 6, (6,), (1,), storage="QInt8Storage")}), "QInt8Storage"),
        (state_dict({"a": tensor("0", 6, (7,), (1,))}), "past its storage"),
        (state_dict({"a": tensor("0", 6, (2,), (-1,))}), "no count"),
        (state_dict({"a": tensor("0", 6, (10**6, 10**6), (0, 0))}), "times its size"),
        (b"\x80\x02" + b"(" * 100, "16 levels"),
        (b"\x80\x02)" + b"\x85" * 2000, "1,000 steps"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_all_else_is_refused(monkeypatch, pickled, complaint):
    monkeypatch.setattr(pytorch_file, "MAX_INSTRUCTIONS", 1000)
    with pytest.raises(InputError, match=complaint):
        parse(pickled)


@pytest.mark.parametrize("write", [zip_file, legacy_file])
def test_a_damaged_file_is_refused_or_gives_arrays(write):
    rng, refusals = random.Random(0), 0
    for _ in range(1500):
        content = bytearray(write(ARRAYS))
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(content)), rng.randrange(len(content))
            content[at : at + rng.choice([0, 1, 1, 9])] = rng.choice(
                [rng.randbytes(1), content[other : other + 9]]
            )
        try:
            assert all(
                each.dtype == "f4" for each in pytorch_file.parse(bytes(content), "model.bin").values()
            )
        except InputError:
            refusals += 1
    assert 1000 < refusals < 1500
