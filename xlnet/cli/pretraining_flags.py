"""The flags of run_pretrain.py: which records it reads, and which model it trains on them."""

import dataclasses
import logging
from typing import Any

from xlnet.cli import shared_flags
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags, ignored
from xlnet.data_utils.pretraining.finding import SPAN_SETTINGS
from xlnet.data_utils.pretraining.manifest import RecordSettings
from xlnet.data_utils.pretraining.sampler_config import SPAN_UNITS
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.storage import StoredModel
from xlnet.modeling.config import XLNetConfig
from xlnet.settings import fields_in
from xlnet.tasks import pretraining
from xlnet.tasks.finetuning_config import Steps
from xlnet.tasks.pretraining.objectives import OBJECTIVES
from xlnet.tasks.setup import check_agreement
from xlnet.training.config import RunConfig
from xlnet.training.task import check_batch_size

log = logging.getLogger(__name__)

PRESETS = {"base": XLNetConfig.base, "large": XLNetConfig.large}

RECORD_FLAGS = (
    Flag("record_info_dir", list, None, "The save_dir of `xlnet prepare`, or several.", essential=True),
    Flag(
        "eval_record_info_dir",
        list,
        None,
        "Held-out records. Default: the dev split of those.",
        essential=True,
    ),
    Flag("num_passes", int, None, "Read only records with a pass_id below this. Default: all.", 1),
    Flag(
        "resample",
        bool,
        None,
        "Draw targets and orders afresh on every visit. Default: after the first pass.",
    ),
    Flag("allow_missing_tasks", bool, False, "Do without the tasks that `xlnet prepare` hasn't run."),
)
SETTING_FLAGS = (
    Flag("seq_len", int, None, "Tokens in a sequence."),
    Flag("reuse_len", int, None, "Those of them that go into the memory."),
    Flag("bi_data", bool, None, "Half of each batch is reversed text. False reads only the forward records."),
    Flag("perm_size", int, None, "Another value than the records' redraws each order.", 1),
    Flag(
        "num_predict",
        int,
        None,
        "Targets a sequence. With --resample it may differ, and follows --mask_alpha.",
        1,
    ),
    Flag("mask_alpha", int, None, "A span of n targets lies in n * mask_alpha / mask_beta positions.", 1),
    Flag("mask_beta", int, None, "See --mask_alpha.", 1),
    Flag("span_unit", SPAN_UNITS, None, "What the length of a span of targets counts; none draws no spans."),
)
PRETRAINING_FLAGS = (
    Flag("do_train", bool, None, "Train. Default: yes, unless there are only held-out records."),
    Flag(
        "do_eval", bool, None, "Report held-out loss and perplexity. Default: if held-out records are named."
    ),
    Flag(
        "mem_len",
        int,
        None,
        "Tokens of memory. Default: the model's own.",
        0,
        65_536,
        essential=True,
    ),
    Flag(
        "objective",
        tuple(OBJECTIVES),
        None,
        "Equation 5, 2 or 1. Default: the model's own, or the first.",
    ),
    Flag("next_sentence", bool, None, "Also predict whether B continues A."),
    Flag(
        "init_embeddings",
        bool,
        None,
        "Start a new model's embeddings from the corpus's pairs of tokens. Default: with the fast recipe.",
    ),
    Flag("eval_split", str, None, "The split to evaluate. Default: dev, or else test."),
    Flag(
        "eval_batch_size", int, None, "Default: train_batch_size over grad_accum_steps, if that is given.", 1
    ),
    ignored("corpus_info_path", str, "It is found beside the records."),
    ignored("d_embed", int, "The embeddings are d_model wide."),
    ignored("track_mean", bool, "The reported loss is always the mean since the last report."),
    ignored("summary_type", str, "Pretraining has no summary."),
)
ARCHITECTURE_FLAGS = (
    Flag("preset", tuple(PRESETS), None, "The paper's sizes, in place of those below.", essential=True),
    *flags_of(XLNetConfig, "n_layer", "d_model", "n_head", "d_head", "d_inner"),
    *flags_of(XLNetConfig, "n_token", help="The size of the vocabulary. Default: that of the records."),
    *flags_of(XLNetConfig, "ff_activation", "untie_r", "attn_type", "same_length"),
)
_UNUSED_BY_OBJECTIVE = {"denoising": ("perm_size",), "autoregressive": ("perm_size", *SPAN_SETTINGS)}


def steps(flags: Flags) -> Steps:
    evaluate = (
        bool(flags.eval_record_info_dir or flags.eval_steps) if flags.do_eval is None else flags.do_eval
    )
    train = bool(flags.record_info_dir or not evaluate) if flags.do_train is None else flags.do_train
    if not (train or evaluate):
        raise InputError("there is nothing to do; pass --do_train or --do_eval.")
    if train and not flags.record_info_dir:
        raise InputError("training needs --record_info_dir, the save_dir of `xlnet prepare`.")
    return Steps(train, evaluate)


def open_splits(
    flags: Flags, wanted: Steps, start: StoredModel | None, *, is_resumed: bool
) -> tuple[Any, Any]:
    """Returns the training and the held-out records, or None for those that no step reads."""
    tokenizer = shared_flags.overrides(flags).tokenizer(start)
    settings: dict[str, Any] = fields_in(RecordSettings, start.description.tokenizer) if start else {}
    if start and not wanted.train and start.description.task.get("bi_data") is False:
        settings["bi_data"] = False
    settings |= flags.given("uncased", "keep_accents", *(flag.name for flag in SETTING_FLAGS))
    train = held_out = None
    if wanted.train:
        options = {"num_passes": flags.num_passes, "resample": flags.resample, "tokenizer": tokenizer}
        # The records' fingerprint guards a resume.
        options["allow_missing_tasks"] = flags.allow_missing_tasks or is_resumed
        train = pretraining.read(flags.record_info_dir, split="train", **options, **settings)
        if not train.tokenizer:
            log.warning(
                "The release's records carry no vocabulary; --spiece_model_file adds it to the model."
            )
        tokenizer = train.tokenizer
        shared = ("reuse_len", "bi_data", "uncased", "keep_accents", "vocab_size")
        settings = {name: getattr(train.settings, name) for name in shared}
    if wanted.evaluate:
        if not (folders := flags.eval_record_info_dir or flags.record_info_dir):
            raise InputError("evaluation needs --eval_record_info_dir, the save_dir of `xlnet prepare`.")
        held_out = pretraining.read(
            folders,
            split=flags.eval_split or "eval",
            tokenizer=tokenizer,
            allow_missing_tasks=flags.allow_missing_tasks,
            **settings,
        )
        if not flags.eval_split:
            _check_held_out(flags, held_out, train)
    return train, held_out


def _check_held_out(flags: Flags, held_out: pretraining.Dataset, train: pretraining.Dataset | None) -> None:
    if not flags.eval_record_info_dir and "train" in held_out.splits:
        raise InputError(
            f"{','.join(flags.record_info_dir)} has no dev or test split to evaluate on. Prepare one with "
            "`xlnet prepare "
            "--split=dev`, name --eval_record_info_dir, or pass --eval_split=train to score the training records."
        )
    if train and train.fingerprint == held_out.fingerprint:
        log.warning("--eval_record_info_dir names the training records, so eval_loss is no held-out loss.")


def task(flags: Flags, start: StoredModel | None, records: pretraining.Dataset) -> pretraining.Task:
    """Returns the task. A starting model's memory and objective are its defaults."""
    settings = {flag.name: flags[flag.name] for flag in shared_flags.OPTION_FLAGS}
    settings |= flags.given("mem_len", "objective", "next_sentence", "init_embeddings")
    config = architecture(flags, start, records.settings.vocab_size)
    if start:
        start = dataclasses.replace(start, description=dataclasses.replace(start.description, config=config))
        made = pretraining.Task.from_pretrained(start, records, **settings)
    else:
        made = pretraining.Task(config, records, **settings)
    if stray := flags.given(*_UNUSED_BY_OBJECTIVE.get(made.objective, ())):
        raise InputError(f"--{min(stray)} means nothing to --objective={made.objective}; leave it out.")
    return made


def eval_batch_size(flags: Flags, run: RunConfig, task: pretraining.Task) -> int:
    """Returns the batch size of evaluation, which is checked now so that it can't fail after training."""
    batch_size = flags.eval_batch_size or max(1, flags.train_batch_size // (flags.grad_accum_steps or 1))
    check_batch_size(task, run.connect().replica_batch_size(batch_size))
    return batch_size


def architecture(flags: Flags, start: StoredModel | None, vocab_size: int) -> XLNetConfig:
    preset = vars(PRESETS[flags.preset](vocab_size)) if flags.preset else {}
    stated = preset | flags.given(*(field.name for field in dataclasses.fields(XLNetConfig)))
    if config := shared_flags.overrides(flags).config(start if start and start.description.config else None):
        check_agreement(config, flags.model_config_path or "the starting model", stated, "the flags")
        return config
    return from_flags(XLNetConfig, flags, **{"n_token": vocab_size} | stated)
