import json
import math
import sys

import numpy as np
import pytest

import xlnet
from tests.helpers.trained_models import write_trained
from xlnet import engines
from xlnet.inference.generation import GenerateConfig, Generator
from xlnet.inference.generation_cache import Cache


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_trained("pretraining", tmp_path_factory.mktemp("model"), n_layer=2)


@pytest.fixture(scope="module")
def model(folder):
    return xlnet.load(folder, batch_size=2)


def cached_logits(language_model, texts, prompt_lengths, slots, count):
    cache = Cache(engines.local(), language_model, len(texts), slots)
    cache.start([text[:length] for text, length in zip(texts, prompt_lengths, strict=True)])
    newest = (
        [text[length - 1 + step] for text, length in zip(texts, prompt_lengths, strict=True)]
        for step in range(count)
    )
    return np.stack([cache.next_logits(tokens) for tokens in newest], axis=1)


def test_the_cache_gives_the_logits_of_a_full_pass_over_50_tokens(model):
    language_model, texts = model._runner.language_model, np.random.default_rng(0).integers(9, 200, (2, 60))
    for text, length, cached in zip(
        texts, (10, 3), cached_logits(language_model, texts, (10, 3), 64, 50), strict=True
    ):
        inputs = {
            "token_ids": text[None],
            "order": np.maximum(np.arange(60) - length + 1, 0)[None],
            "positions": np.arange(length, length + 50)[None],
        }
        np.testing.assert_allclose(cached, language_model(inputs)["logits"][0], atol=1e-5)


@pytest.mark.slow
def test_past_the_window_one_layer_sees_just_the_newest_tokens(tmp_path):
    language_model = xlnet.load(write_trained("pretraining", tmp_path))._runner.language_model
    text = np.random.default_rng(0).integers(9, 200, 30)
    last = cached_logits(language_model, [text], [4], 8, 26)[0, -1]
    inputs = {"token_ids": text[None, -8:], "order": np.arange(8)[None], "positions": np.array([[7]])}
    np.testing.assert_allclose(last, language_model(inputs)["logits"][0, 0], atol=1e-5)


def test_a_seed_gives_the_same_text_alone_or_in_a_batch(model):
    prompts = ["The cat", "A dog finds the river and", "The"]
    together = [each[0].text for each in model.generate(prompts, max_new_tokens=9, seed=3)]
    assert together == [model.generate(prompt, max_new_tokens=9, seed=3)[0].text for prompt in prompts]
    assert (
        len(
            {
                together[0],
                *(each.text for each in model.generate(prompts[0], max_new_tokens=9, num_return_sequences=3)),
            }
        )
        == 4
    )


def test_the_first_token_has_the_distribution_of_fill(model):
    filled = {each.pieces[0]: each.probability for each in model.fill("The cat <mask>", top_k=200)}
    drawn = [
        each
        for each in model.generate("The cat", max_new_tokens=1, temperature=3, num_return_sequences=6)
        if each.pieces[0] in filled
    ]
    assert drawn
    for each in drawn:
        assert math.exp(each.log_prob) == pytest.approx(filled[each.pieces[0]], rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "shares"),
    [
        ({}, [0.5, 0.3, 0.2]),
        ({"temperature": 0}, [1, 0, 0]),
        ({"temperature": 0.5}, [25 / 38, 9 / 38, 4 / 38]),
        ({"top_k": 2}, [5 / 8, 3 / 8, 0]),
        ({"top_p": 0.7}, [5 / 8, 3 / 8, 0]),
        ({"repetition_penalty": 2}, [1 / 3, 0.4, 4 / 15]),
    ],
)
def test_tokens_are_drawn_as_the_settings_say(model, settings, shares):
    logits, rng = np.full(200, -99.0), np.random.default_rng(0)
    logits[[10, 11, 12, 4]] = np.log([0.5, 0.3, 0.2, 9])  # <sep> is never drawn
    generator = Generator(model._runner, GenerateConfig(**settings))
    counts = np.bincount([generator._draw(logits, [10], rng) for _ in range(3000)], minlength=13)
    np.testing.assert_allclose(counts[10:] / 3000, shares, atol=0.03)


def test_it_stops_at_the_end_of_a_document(model, monkeypatch):
    draws = iter([20, 8, 7, 21])
    monkeypatch.setattr(Generator, "_draw", lambda *_: next(draws))
    [result] = model.generate("The cat")
    assert (result.pieces[1:], result.text[-1]) == (["<eop>", "<eod>"], "\n")


@pytest.mark.slow
def test_a_terminal_gets_the_text_that_json_holds(xlnet_command, folder, monkeypatch):
    flags = {"model": folder, "text": "The cat", "max_new_tokens": 5}
    written = json.loads(xlnet_command("generate", "--json", **flags).out)
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert xlnet_command("generate", **flags).out == written["text"] + "\n"
    assert written["log_prob"] < 0


def test_a_long_prompt_and_a_model_without_the_head_are_refused(xlnet_command, folder, tmp_path):
    assert (
        "the limit is 5"
        in xlnet_command("generate", model=folder, text="cat " * 5, max_seq_length=5, expect=2).err
    )
    assert "lm/" in xlnet_command("generate", model=write_trained("race", tmp_path), text="cat", expect=2).err
