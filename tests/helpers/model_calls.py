"""A call of each method of a loaded model, with the results as a flat list that `pytest.approx` can compare."""

import dataclasses

import numpy as np

import xlnet

TEXTS = ["The cat sat.", "A dog ran.", "The fox."]
PASSAGE = "The cat sat on the mat, and the dog ran off to the river."
CALLS = {
    "pretraining": lambda model: [
        model.embed([*TEXTS, PASSAGE * 3], pieces=True),
        [each.piece_log_probs for each in model.score(TEXTS, order="random", num_orders=2)],
        model.fill("The <mask> <mask>.", top_k=2, beam_size=2),
        model.generate(TEXTS[:2], max_new_tokens=40, temperature=0),  # past the window
        model.attention(TEXTS[0]),
    ],
    "classification": lambda model: model.predict(TEXTS),
    "squad": lambda model: model.predict([{"question": TEXTS[0], "context": PASSAGE}]),
    "race": lambda model: model.predict([{"passage": PASSAGE, "question": "Who?", "options": TEXTS}]),
    "tagging": lambda model: [(each.tags, each.probabilities) for each in model.predict(TEXTS)],
}


def results_of_calls(folder, kind):
    return list(_leaves(CALLS[kind](xlnet.load(folder, max_seq_length=32, mem_len=16))))


def _leaves(value):
    if dataclasses.is_dataclass(value):
        value = vars(value)
    if isinstance(value, dict):
        value = list(value.items())
    if isinstance(value, list | tuple | np.ndarray):
        for item in value:
            yield from _leaves(item)
    else:
        yield value.item() if isinstance(value, np.generic) else value
