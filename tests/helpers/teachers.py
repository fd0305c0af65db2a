"""A tiny random teacher in the files of a Hugging Face folder, and a corpus for it."""

import io
import json
import random

import numpy as np
import sentencepiece
from safetensors.numpy import save_file

WORDS = "the a cat dog bird café naïve sat ran sang on under near mat tree house 1999 , and quickly".split()
OTHER_SCRIPTS = "кошка сидит на коврике 猫 坐 在 垫子 上 γάτα".split()
WIDTH, INNER, LAYERS, HEADS, POSITIONS = 16, 32, 2, 2, 50


def sentences(count, words=WORDS, seed=0):
    rng = random.Random(seed)
    return [" ".join(rng.choices(words, k=rng.randint(2, 9))) + "." for _ in range(count)]


def write_corpus(path, count=400, seed=0):
    path.write_text(
        "".join(line + "\n" * (1 + (at % 7 == 6)) for at, line in enumerate(sentences(count, seed=seed)))
    )
    return path


def write_teacher(folder, *, with_head=False, seed=0, **config):
    """With a head it is an XLMRobertaForMaskedLM, and otherwise a BertModel, as the multilingual MiniLM is."""
    folder.mkdir(parents=True, exist_ok=True)
    vocabulary, text = io.BytesIO(), iter(sentences(300, WORDS + OTHER_SCRIPTS))
    sentencepiece.SentencePieceTrainer.Train(
        sentence_iterator=text,
        model_writer=vocabulary,
        vocab_size=78,
        character_coverage=1,
        minloglevel=2,
        num_threads=1,
    )
    (folder / "sentencepiece.bpe.model").write_bytes(vocabulary.getvalue())
    (folder / "README.md").write_text("---\nlanguage:\n- en\nlicense: mit\n---\n\nlicense: not this\n")
    own = {
        "model_type": "xlm-roberta" if with_head else "bert",
        "vocab_size": 80,
        "hidden_size": WIDTH,
        "intermediate_size": INNER,
        "num_hidden_layers": LAYERS,
        "num_attention_heads": HEADS,
        "max_position_embeddings": POSITIONS,
        "type_vocab_size": 1,
        "pad_token_id": 1,
        "layer_norm_eps": 1e-5,
    }
    (folder / "config.json").write_text(json.dumps(own | config))

    rng, prefix, weights = np.random.default_rng(seed), "roberta." * with_head, {}

    def module(name, *shape):
        weights[f"{name}.weight"] = rng.normal(len(shape) == 1, 0.2, shape)
        weights[f"{name}.bias"] = rng.normal(0, 0.2, shape[0])

    for table, rows, size in (("word", 80, 1), ("position", POSITIONS, 0.2), ("token_type", 1, 0.2)):
        weights[f"{prefix}embeddings.{table}_embeddings.weight"] = rng.normal(0, size, (rows, WIDTH))
    module(f"{prefix}embeddings.LayerNorm", WIDTH)
    for layer in (f"{prefix}encoder.layer.{index}" for index in range((own | config)["num_hidden_layers"])):
        for name in ("self.query", "self.key", "self.value", "output.dense"):
            module(f"{layer}.attention.{name}", WIDTH, WIDTH)
        module(f"{layer}.attention.output.LayerNorm", WIDTH)
        module(f"{layer}.intermediate.dense", INNER, WIDTH)
        module(f"{layer}.output.dense", WIDTH, INNER)
        module(f"{layer}.output.LayerNorm", WIDTH)
    if with_head:
        module("lm_head.dense", WIDTH, WIDTH)
        module("lm_head.layer_norm", WIDTH)
    arrays = {name: each.astype("float32") for name, each in weights.items()}
    save_file(
        arrays | {f"{prefix}embeddings.position_ids": np.arange(POSITIONS)[None]},
        folder / "model.safetensors",
    )
    return folder
