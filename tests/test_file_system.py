"""Before TensorFlow is loaded, Python's own functions must find the files that TensorFlow's would."""

import pytest
import tensorflow as tf

from xlnet import file_system


@pytest.mark.parametrize(
    "pattern",
    [
        "*/*.txt",
        "*/?.txt",
        "a/[^1].txt",
        "a/[!1].txt",
        "a/[1-2].txt",
        r"a/\[3\]*",
        "a/*/",
        "*",
        "a/[[:digit:]]*",
    ],
)
def test_a_pattern_matches_the_same_files(tmp_path, pattern):
    for name in ("a/1.txt", "a/2.txt", "a/^.txt", "a/[3].txt", "a/.4.txt", ".b/5.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    pattern = f"{tmp_path}/{pattern}"
    assert sorted(file_system._LOCAL["glob"](pattern)) == sorted(tf.io.gfile.glob(pattern)) != []
