"""`xlnet rank`: trains the kernel-pooling ranker on a frozen model, and reranks with it."""

import functools
import os

from xlnet import files, json_files, runs
from xlnet.cli import inference_flags
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.errors import InputError
from xlnet.inference.embedding import token_vectors
from xlnet.inference.runner import DEFAULT_LENGTH
from xlnet.tasks.ranking import ranker_file, reranking
from xlnet.tasks.ranking.data import TrecFiles, read_ranking_set
from xlnet.tasks.ranking.model import FeatureConfig
from xlnet.tasks.ranking.trec_files import write_run
from xlnet.training.reporting import RESULTS_FILE

DESCRIPTION = """
Train a kernel-pooling ranker on a frozen model's vectors, rerank documents with it, and write a TREC run.

  xlnet rank --model=my_model --model_dir=ranker --train_file=WikiQA-dev.tsv --eval_file=WikiQA-test.tsv
  xlnet rank --model_dir=ranker --eval_file=bm25.run --queries_file=topics.xml --documents_glob='docs/*' \\
      --qrels_file=qrels.txt
"""
DATA_FLAGS = (
    Flag("train_file", str, None, "Judged candidates to learn from: a TREC run, or WikiQA.", essential=True),
    Flag("eval_file", str, None, "Candidates to rerank, and to score if they are judged.", essential=True),
    *flags_of(TrecFiles),
    Flag("output_file", str, None, "The reranked run. Default: reranked.run in --model_dir."),
)
RANKER_FLAGS = (
    Flag("model_dir", str, None, "The ranker's folder.", required=True),
    *flags_of(FeatureConfig),
    Flag("weight_decay", float, 0.01, "The L2 penalty on the weights of the standardized features.", 0),
)
MODEL_FLAGS = (
    Flag("model", str, None, "The frozen model. Default: the ranker's.", essential=True),
    *inference_flags.EMBEDDING_FLAGS,
)


def main(flags: Flags) -> None:
    output_file = flags.output_file or os.path.join(flags.model_dir, "reranked.run")
    _check_flags(flags, output_file)
    if flags.train_file:
        ranker_file.check_free(flags.model_dir)
        path = flags.model
        config = from_flags(FeatureConfig, flags, max_seq_length=flags.max_seq_length or DEFAULT_LENGTH)
    else:
        ranker = ranker_file.read(flags.model_dir, **flags.given(*FeatureConfig.__dataclass_fields__))
        path, config = flags.model or ranker.model, ranker.settings
    runner = inference_flags.open_runner(
        flags, path, max_seq_length=config.max_seq_length, mem_len=config.mem_len
    )
    trec = from_flags(TrecFiles, flags)
    train_data = read_ranking_set(flags.train_file, trec) if flags.train_file else None
    eval_data = read_ranking_set(flags.eval_file, trec) if flags.eval_file else None
    model = reranking.FrozenModel(
        path, runner.tokenizer, runner.with_weights().backbone, functools.partial(token_vectors, runner)
    )

    if train_data:
        ranker = reranking.train(model, train_data, config, weight_decay=flags.weight_decay)
        ranker_file.write(flags.model_dir, ranker)
    if eval_data:
        run = reranking.rerank(model, ranker, eval_data)
        write_run(output_file, run)
        if eval_data.qrels:
            metrics = reranking.evaluate(run, eval_data)
            print(runs.format_metrics(metrics))
            json_files.write(os.path.join(flags.model_dir, RESULTS_FILE), metrics)
        print(output_file)


def _check_flags(flags: Flags, output_file: str) -> None:
    if not (flags.train_file or flags.eval_file):
        raise InputError("there is nothing to do; give --train_file, --eval_file or both.")
    if flags.train_file and not flags.model:
        raise InputError("training needs --model, whose vectors the ranker compares.")
    if not flags.layers:
        raise InputError("--layers= names no layer; give numbers, such as 0,-1.")
    if flags.given("weight_decay") and not flags.train_file:
        raise InputError("--weight_decay is for training; leave it out, or give --train_file.")
    inputs = (flags.train_file, flags.eval_file, flags.queries_file, flags.documents_glob, flags.qrels_file)
    is_input = os.path.realpath(output_file) in map(os.path.realpath, filter(None, inputs))
    if is_input or files.is_folder(output_file):
        raise InputError(f"the reranked run would replace {output_file}. Name another --output_file.")
    files.check_writable(flags.model_dir)
    files.check_writable(os.path.dirname(output_file) or ".")


COMMAND = Command(DESCRIPTION, {"Data": DATA_FLAGS, "Ranker": RANKER_FLAGS, "Model": MODEL_FLAGS}, main)
