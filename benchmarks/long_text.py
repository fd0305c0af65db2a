"""Time and memory of --long_text=memory against the length, and the four choices on IMDB reviews.

python benchmarks/long_text.py scaling
python benchmarks/long_text.py imdb --model=PRETRAINED --data_dir=aclImdb
"""

import argparse
import statistics
import tempfile
import time

import numpy as np
import tensorflow as tf

import xlnet
from xlnet.data_utils.finetuning.packing import LONG_TEXT
from xlnet.tasks import classification
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.setup import ModelSetup
from xlnet.training.train_step import TrainStep


def scaling() -> None:
    run, window = xlnet.RunConfig(), 128
    run.connect()
    config = xlnet.XLNetConfig(n_token=4000, n_layer=4, d_model=256, n_head=4, d_head=64, d_inner=1024)
    task = classification.Task(
        setup=ModelSetup(config),
        labels=Labels("classes", ("a", "b")),
        max_seq_length=window,
        long_text="memory",
    )
    train = TrainStep(
        xlnet.Estimator(task, run).task, xlnet.OptimizerConfig(learning_rate=1e-5, train_steps=99), run, 2
    )
    infer = run.connect().compile_part(task.infer)
    steps = {
        "prediction": lambda batch: infer(batch)["logits"].numpy(),
        "training": lambda batch: train(iter([batch]), 0),
    }
    for name, step in steps.items():
        for segments in (4, 40):
            ids = tf.constant(np.random.default_rng(0).integers(9, 4000, (2, segments * window)), tf.int32)
            batch = {"token_ids": ids, "segment_ids": 0 * ids, "padding_mask": ids > 0, "label": tf.zeros(2)}
            step(batch)
            tf.config.experimental.reset_memory_stats("CPU:0")
            before, times = tf.config.experimental.get_memory_info("CPU:0")["current"], []
            for _ in range(5):
                start = time.perf_counter()
                step(batch)
                times.append(time.perf_counter() - start)
            megabytes = (tf.config.experimental.get_memory_info("CPU:0")["peak"] - before) / 1e6
            print(
                f"{name}, {segments * window} tokens: {statistics.median(times):.3f} s, {megabytes:.0f} MB",
                flush=True,
            )


def imdb(model: str, data_dir: str, epochs: float) -> None:
    train, dev = (classification.read(data_dir, task_name="imdb", split=split) for split in ("train", "test"))
    for long_text in LONG_TEXT:
        scores, start = [], time.perf_counter()
        for seed in range(3):
            with tempfile.TemporaryDirectory() as folder:
                task = classification.Task.from_pretrained(
                    model, task_name="imdb", max_seq_length=64, long_text=long_text, max_text_length=496
                )
                estimator = xlnet.Estimator(task, xlnet.RunConfig(model_dir=folder, seed=seed))
                optimizer = xlnet.OptimizerConfig(
                    learning_rate=1e-3, num_train_epochs=epochs, warmup_ratio=0.1
                )
                estimator.train(task.input(train, batch_size=16, bucket_lengths=[64]), optimizer)
                scores.append(
                    estimator.evaluate(task.input(dev, batch_size=64, bucket_lengths=[64]))["eval_accuracy"]
                )
        print(
            long_text,
            *(f"{score:.1%}" for score in scores),
            f"{(time.perf_counter() - start) / 3:.0f} s a run",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["scaling", "imdb"])
    parser.add_argument("--model")
    parser.add_argument("--data_dir")
    parser.add_argument("--epochs", type=float, default=3)
    arguments = parser.parse_args()
    scaling() if arguments.part == "scaling" else imdb(arguments.model, arguments.data_dir, arguments.epochs)
