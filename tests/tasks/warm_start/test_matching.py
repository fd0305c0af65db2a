import numpy as np

from tests.helpers.models import tiny_backbone, tiny_config
from xlnet.data_utils.finetuning.packing import pack_inputs
from xlnet.tasks.warm_start import matching, packing


def marks_of(*texts):
    inputs = {name: np.array([ids]) for name, ids in pack_inputs(*texts).items()}
    own, mean = matching.marks(inputs, np.ones((1, *inputs["token_ids"].shape[1:] * 2), bool), 4)
    return inputs, (np.array(own)[0, :, 0] != 0), np.array(mean)[0]


def test_only_the_tokens_of_a_pair_that_its_other_text_lacks_are_marked():
    assert marks_of([20, 21, 20], [21, 22])[1].tolist() == [1, 0, 1, 0, 0, 1, 0, 0]
    _, own, mean = marks_of([20, 21, 20])
    assert not own.any()
    assert not mean.any()


def test_a_new_model_holds_the_marks_in_its_last_layer_and_cls_knows_how_much_a_pair_shares():
    config, rng = (
        tiny_config(n_token=200, n_layer=3, d_model=128, n_head=4, d_head=32),
        np.random.default_rng(0),
    )
    backbone = tiny_backbone(config, init_std=0.02)
    sample = packing.pack(rng.integers(9, 200, (300, 20)).tolist(), 64)
    direction = matching._direction(128)
    inputs = {
        "token_ids": rng.integers(9, 200, (60, 27)),
        "segment_ids": np.repeat([[0, 1, 2]] * 60, [13, 13, 1], 1),
    }
    inputs["token_ids"][:, [12, 25, 26]] = 4, 4, 3
    for row, token_ids in enumerate(inputs["token_ids"]):
        token_ids[13 : 13 + row % 12] = token_ids[: row % 12]
    is_marked = np.array(matching.marks(inputs, np.ones((60, 27, 27), bool), 128)[0]) @ direction > 0

    def correlations():
        sizes = np.array(backbone(inputs)["hidden"]) @ direction
        within = [(each[:, :12] - each[:, :12].mean(1, keepdims=True)).ravel() for each in (sizes, is_marked)]
        return np.corrcoef(within)[0, 1], np.corrcoef(sizes[:, -1], is_marked.sum(axis=1))[0, 1]

    before = correlations()
    matching.add_marks(backbone, 3, sample, np.ones(200))
    assert max(before) < 0.3 < 0.5 < min(correlations())
