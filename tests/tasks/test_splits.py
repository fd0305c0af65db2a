import collections

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.helpers.squad_files import squad_rows
from xlnet import InputError
from xlnet.tasks import classification, squad
from xlnet.tasks.splits import split_indices


@given(
    st.lists(st.tuples(st.integers(0, 40), st.integers(0, 2)), min_size=20, max_size=80), st.integers(0, 9)
)
def test_equal_texts_stay_together_whatever_the_order(rows, seed):
    assume(len({number for number, _ in rows}) > 10)

    def held_out(rows):
        texts = [
            f"Text {number}" if index % 2 else f"text  {number} " for index, (number, _) in enumerate(rows)
        ]
        train, held = split_indices(texts, [label for _, label in rows], 0.3, seed)
        assert sorted(train + held) == list(range(len(rows)))
        assert not {rows[i][0] for i in train} & {rows[i][0] for i in held}
        return {rows[i][0] for i in held}

    assert held_out(rows) == held_out(rows[::-1])


def test_each_class_gives_its_share_and_the_seed_decides_which():
    data = classification.Dataset([f"text {i}" for i in range(200)], ["a"] * 170 + ["b"] * 25 + ["c"] * 5)
    train, held = data.split(0.2, seed=1)
    assert collections.Counter(each.label for each in held) == {0: 34, 1: 5, 2: 1}
    assert train.labels == held.labels == data.labels
    assert list(held) == list(data.split(0.2, seed=1)[1]) != list(data.split(0.2, seed=2)[1])


def test_a_paragraph_is_on_one_side():
    train, held = squad.Dataset(squad_rows()).split(0.25)
    assert (len(train), len(held)) == (12, 4)
    assert not {each.context for each in train} & {each.context for each in held}


@pytest.mark.parametrize("share", [0, 1, 0.01])
def test_a_share_that_leaves_a_side_empty_is_refused(share):
    with pytest.raises(InputError, match="`validation_split="):
        split_indices(list("abcd"), [0] * 4, share, 0)


def test_a_part_of_a_part_knows_its_rows_in_the_whole():
    data = classification.Dataset([f"text {i}" for i in range(40)], ["a", "b"] * 20)
    part = data.split(0.5)[0].split(0.5)[1]
    assert [each.text for each in part] == [f"text {row}" for row in part.rows]
