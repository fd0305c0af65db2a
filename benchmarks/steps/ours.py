"""xlnet-tf2: the step that the Estimator runs, with its default settings, on the engine that KERAS_BACKEND names."""

import itertools
from collections.abc import Callable

import numpy as np
from workloads import DROPOUT, LEARNING_RATE, VOCABULARY, WEIGHT_DECAY, Workload, serve

import xlnet


def training_step(workload: Workload, run: "xlnet.RunConfig") -> Callable[[], object]:
    from xlnet.tasks import classification, pretraining
    from xlnet.tasks.classification.labels import Labels
    from xlnet.tasks.setup import ModelSetup
    from xlnet.training.train_step import TrainStep

    config = xlnet.XLNetConfig(n_token=VOCABULARY, **workload.sizes)
    setup = ModelSetup(
        config, xlnet.XLNetOptions(dropatt=DROPOUT, lora_rank=workload.lora_rank or None, **workload.options)
    )
    if workload.kind == "pretrain":
        task = pretraining.Task(config, None)
        task.setup = setup
    else:
        task = classification.Task(setup=setup, labels=Labels("classes", ("a", "b")))
    optimizer = xlnet.OptimizerConfig(
        learning_rate=LEARNING_RATE, train_steps=100_000, weight_decay=WEIGHT_DECAY
    )
    train_step = TrainStep(xlnet.Estimator(task, run).task, optimizer, run, workload.batch)
    batch = workload.example_batch()
    batch |= {"padding_mask": batch["token_ids"] > 0, "label": batch.pop("labels").astype(np.float32)}
    batch["follows_last_step"] = np.ones(workload.batch, bool)
    batches, steps = itertools.repeat(batch), itertools.count()
    return lambda: train_step(batches, next(steps))


def make_step(workload: Workload, precision: str, compiled: bool) -> Callable[[], object]:
    run = xlnet.RunConfig(precision=precision)
    engine = run.connect()
    if workload.kind in ("pretrain", "finetune"):
        return training_step(workload, run)

    from xlnet.inference.generation_cache import Cache
    from xlnet.modeling.layers import dtype_policy_scope
    from xlnet.training.config import DTYPE_POLICIES

    batch = workload.example_batch()
    with dtype_policy_scope(DTYPE_POLICIES[precision]):
        model = xlnet.PermutationLanguageModel(
            xlnet.XLNet(xlnet.XLNetConfig(n_token=VOCABULARY, **workload.sizes))
        )
    if workload.kind == "infer":
        inputs = {name: batch[name] for name in ("token_ids", "segment_ids")}
        inputs["padding_mask"] = batch["token_ids"] > 0
        encode = engine.compile_part(lambda inputs: {"hidden": model.backbone(inputs)["hidden"]})
        step = engine.compile_prediction(encode, model.weights, ())
        return lambda: step(inputs)

    cache = Cache(engine, model, workload.batch, workload.seq_len + workload.new_tokens)

    def generate() -> None:
        cache.start(batch["token_ids"])
        newest = batch["token_ids"][:, -1]
        for _ in range(workload.new_tokens):
            newest = cache.next_logits(newest).argmax(axis=1)

    return generate


if __name__ == "__main__":
    from xlnet.cli import process

    process.prepare({"backend": None})  # as commands do. It loads TensorFlow on either engine, for the input.
    serve(make_step)
