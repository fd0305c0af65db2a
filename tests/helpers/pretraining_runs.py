"""Records and commands for tests of pretraining."""

import json

from tests.helpers.corpora import corpus
from tests.helpers.models import TINY_SIZES
from tests.helpers.vocabularies import small_vocabulary
from xlnet import main
from xlnet.modeling.checkpoints.storage import open_model

TINY_RUN = TINY_SIZES | {"n_layer": 1, "mem_len": 12, "train_batch_size": 4, "jit_compile": False}
# For runs that must agree in every bit. A plain graph adds gradients up in the order that its threads finish.
EXACT = {"jit_compile": True}


def prepare_records(folder, seed=0, documents=40, **flags):
    """Writes records of seq_len 32 into folder/records, and returns that path."""
    text, vocabulary = folder / f"corpus-{seed}.txt", folder / "spiece.model"
    text.write_text(corpus(documents, seed))
    vocabulary.write_bytes(small_vocabulary())
    flags = {"input_glob": text, "sp_path": vocabulary, "save_dir": folder / "records", "seq_len": 32} | flags
    assert main.run(["prepare", *as_arguments(flags), "--workers=1"]) == 0
    return flags["save_dir"]


def as_arguments(flags):
    return [f"--{name}={value}" for name, value in flags.items()]


def metrics_of(model_dir):
    return [json.loads(line) for line in (model_dir / "metrics.jsonl").read_text().splitlines()]


def weights_of(model):
    return open_model(str(model)).read_weights()
