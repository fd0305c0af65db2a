import dataclasses
import functools

import pytest

from tests.helpers.trained_models import tiny_setup
from tests.helpers.vocabularies import small_vocabulary
from xlnet import Tokenizer
from xlnet.data_utils.finetuning.batches import prediction_batches, training_batches
from xlnet.symbols import CLS_ID, SEP_ID
from xlnet.tasks import race
from xlnet.tasks.inputs import InputOptions, write_features
from xlnet.tasks.race.data import Question
from xlnet.training.task import InputContext

QUESTION = Question(
    "q", "The cat greets the quiet dog again.", "The cat greets the", ("dog", "golden river"), 1
)


def cached(folder, max_seq_length, max_qa_length, questions=(QUESTION,)):
    task, data = (
        race.Task(setup=tiny_setup(), max_seq_length=max_seq_length, max_qa_length=max_qa_length),
        race.Dataset(),
    )
    data += questions
    features = write_features(task, data, InputOptions(output_dir=folder), InputContext("eval"))
    return features, dataclasses.replace(features.layout, options=3).decode


@pytest.mark.parametrize(("max_seq_length", "max_qa_length"), [(64, 64), (64, 2), (9, 3), (5, 64)])
def test_each_option_stands_alone_with_the_passages_start_and_its_own_end(
    tmp_path, max_seq_length, max_qa_length
):
    """The release appends an option to those before it when the passage needs no cutting."""
    features, decode = cached(tmp_path, max_seq_length, max_qa_length)
    decode = functools.partial(decode, buckets=[7, 64])
    (batch,) = prediction_batches(features, decode, batch_size=1, slots=range(1)).as_numpy_iterator()
    encode, is_real = Tokenizer(small_vocabulary()).encode, batch["padding_mask"][0]
    for i, option in enumerate(QUESTION.options):
        first, second = encode(QUESTION.passage), encode(f"{QUESTION.text} {option}")[-max_qa_length:]
        while len(first) + len(second) + 3 > max_seq_length:
            first.pop() if first else second.pop(0)
        assert batch["token_ids"][0, i][is_real[i]].tolist() == [*first, SEP_ID, *second, SEP_ID, CLS_ID]
        segments = [0] * (len(first) + 1) + [1] * (len(second) + 1) + [2]
        assert batch["segment_ids"][0, i][is_real[i]].tolist() == segments
    assert not is_real[2].any()
    assert features.stats["cut"] == (min(max_seq_length, max_qa_length) < 64)


def test_with_one_bucket_every_shape_is_static(tmp_path):
    features, decode = cached(tmp_path, 16, 8)
    arguments = {"decode": functools.partial(decode, buckets=[16]), "batch_size": 4, "slots": range(2)}
    training = training_batches(features, shuffle_buffer=1, start_step=0, seed=0, **arguments)
    for dataset in (training, prediction_batches(features, **arguments)):
        assert {tuple(spec.shape) for spec in dataset.element_spec.values()} == {(2,), (2, 3, 16)}


def test_the_cache_follows_the_settings_and_the_answers(tmp_path):
    made = [cached(tmp_path, 16, 8), cached(tmp_path, 16, 7), cached(tmp_path, 15, 8)]
    made.append(cached(tmp_path, 16, 8, questions=[QUESTION._replace(answer=0)]))
    assert len({features.paths for features, _ in made}) == 4
