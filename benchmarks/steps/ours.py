"""xlnet-tf2: the step that the Estimator runs, with its default settings."""

import itertools
from collections.abc import Callable

import tensorflow as tf
from workloads import DROPOUT, LEARNING_RATE, VOCABULARY, WEIGHT_DECAY, Workload, serve

from xlnet import Estimator, PermutationLanguageModel
from xlnet.inference.generation_cache import Cache
from xlnet.main import prepare_process
from xlnet.modeling.backbone import XLNet
from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.modeling.heads import text_inputs
from xlnet.modeling.layers import dtype_policy_scope
from xlnet.tasks import classification, pretraining
from xlnet.tasks.classification.labels import Labels
from xlnet.tasks.setup import ModelSetup
from xlnet.training import execution
from xlnet.training.config import DTYPE_POLICIES, RunConfig
from xlnet.training.optimizer import OptimizerConfig
from xlnet.training.train_step import TrainStep


def make_step(workload: Workload, precision: str, compiled: bool) -> Callable[[], object]:
    run = RunConfig(precision=precision)
    run.connect()
    config = XLNetConfig(n_token=VOCABULARY, **workload.sizes)
    setup = ModelSetup(config, XLNetOptions(dropatt=DROPOUT, **workload.options))
    batch = {name: tf.constant(array) for name, array in workload.example_batch().items()}
    batch |= {"padding_mask": batch["token_ids"] > 0, "label": tf.cast(batch.pop("labels"), tf.float32)}
    batch["continues"] = tf.ones(workload.batch, tf.bool)

    if workload.kind == "generate":
        with dtype_policy_scope(DTYPE_POLICIES[precision]):
            cache = Cache(
                PermutationLanguageModel(XLNet(config)),
                workload.batch,
                workload.seq_len + workload.new_tokens,
            )

        def generate() -> None:
            cache.start(prompts := batch["token_ids"].numpy())
            newest = prompts[:, -1]
            for _ in range(workload.new_tokens):
                newest = cache.next_logits(newest).argmax(axis=1)

        return generate

    if workload.kind == "infer":
        with dtype_policy_scope(DTYPE_POLICIES[precision]):
            backbone = XLNet(config)
        encode = execution.whole_step(execution.compiler(run)(lambda inputs: backbone(inputs)["hidden"]))
        return lambda: encode(text_inputs(batch)).numpy()

    if workload.kind == "pretrain":
        task = pretraining.Task(config, None)
        task.setup = setup
    else:
        task = classification.Task(setup=setup, labels=Labels("classes", ("a", "b")))
    optimizer = OptimizerConfig(learning_rate=LEARNING_RATE, train_steps=100_000, weight_decay=WEIGHT_DECAY)
    train_step = TrainStep(Estimator(task, run).task, optimizer, run, workload.batch)
    batches, steps = itertools.repeat(batch), itertools.count()
    return lambda: train_step(batches, next(steps))


if __name__ == "__main__":
    prepare_process()  # as every command does
    serve(make_step)
