"""Section 2.6, as a quick form of benchmarks/learning/new_york.py."""

import pytest

from benchmarks.learning import new_york

pytestmark = pytest.mark.slow


def test_only_the_permutation_model_keeps_the_halves_of_a_name_together(xlnet_command, tmp_path):
    def run(*words, **flags):
        plain = {"jit_compile": False} if words[0] == "pretrain" else {}  # the tests' XLA doesn't optimise
        return xlnet_command(*words, **flags, **plain).out

    new_york.prepare(run, tmp_path)
    permutation, denoising = (
        new_york.measure(run, tmp_path, objective, seed=0, steps=steps)
        for objective, steps in (("permutation", 500), ("denoising", 250))
    )
    assert permutation["real_names"] >= 0.95
    assert denoising["two_halves"] >= 0.9
    assert denoising["real_names"] == pytest.approx(1 / len(new_york.NAMES), abs=0.05)
