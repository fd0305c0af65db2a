"""`pretraining.prepare`, which `xlnet prepare` calls: settles the defaults, and chooses who runs the tasks."""

import logging
import os
from typing import Any

from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.pretraining.all_tasks import Job, prepare_all_tasks
from xlnet.data_utils.pretraining.beam_pipeline import import_beam, prepare_on_beam
from xlnet.data_utils.pretraining.manifest import RecordSettings
from xlnet.data_utils.pretraining.prepare import prepare as prepare_one_task
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig, shorter_part, usual_num_predict
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.settings import fields_in

log = logging.getLogger(__name__)

Path = str | os.PathLike[str]

SETTINGS = """
    corpus_format text_column header quoted encoding uncased keep_accents from_raw_text use_eod
    split pass_id seed
    seq_len reuse_len bi_data num_predict mask_alpha mask_beta span_unit perm_size
    workers num_task task cut_files runner beam_options
""".split()


def prepare(input_glob: Path, *, sp_path: Path, save_dir: Path, **settings: Any) -> int:
    """Turns a corpus into pretraining records, or does what an interrupted call left undone.

    Workers are new processes, so a script must make this call under `if __name__ == "__main__":`.

    Args:
        input_glob: The corpus: files, folders or patterns, separated by commas.
        sp_path: The SentencePiece vocabulary.
        save_dir: The records go into its tfrecords/ folder.
        **settings: The other flags of `xlnet prepare`. One that is None takes its default.

    Returns:
        The number of records.
    """
    if unknown := [name for name in settings if name not in SETTINGS]:
        raise InputError(f"`{unknown[0]}` is no setting of `prepare`; use one of {', '.join(SETTINGS)}.")
    given = {name: value for name, value in settings.items() if value is not None}
    runner, beam_options = given.get("runner"), given.get("beam_options", "")
    given.setdefault("cut_files", bool(runner) and "num_task" not in given)
    if beam_options and not runner:
        raise InputError("`beam_options` needs `runner`, such as DirectRunner.")
    if runner and "task" in given:
        raise InputError("`runner` runs every task; leave out `task`.")
    if given["cut_files"] and "task" in given and "num_task" not in given:
        raise InputError("`cut_files` with `task` needs `num_task`. Without `task`, it runs every task.")
    if runner:
        import_beam()
    tokenizer = Tokenizer.from_file(sp_path, given.get("uncased", False), given.get("keep_accents", False))
    config = PrepareConfig(
        os.fspath(input_glob),
        os.path.expanduser(save_dir),
        _record_settings(given, tokenizer),
        reading=ReadOptions(**fields_in(ReadOptions, given)),
        **fields_in(PrepareConfig, given),
    )
    if runner:
        manifests = prepare_on_beam(Job.of(config, tokenizer), runner, beam_options)
    elif config.cut_files and "task" not in given:
        manifests = prepare_all_tasks(config, tokenizer)
    else:
        if "task" not in given and (config.num_task or 1) > 1:
            log.info(f"This is `task=0` of {config.num_task}. With `cut_files`, one command runs them all.")
        manifests = [prepare_one_task(config, tokenizer)]
    return sum(manifest.count for manifest in manifests)


def _record_settings(given: dict[str, Any], tokenizer: Tokenizer) -> RecordSettings:
    values = {name: getattr(SamplerConfig, name) for name in ("mask_alpha", "mask_beta", "span_unit")}
    values |= {"seq_len": RecordSettings.seq_len, **fields_in(RecordSettings, given)}
    seq_len = values["seq_len"]
    values.setdefault("perm_size", shorter_part(seq_len, values.setdefault("reuse_len", seq_len // 2)))
    values.setdefault("num_predict", usual_num_predict(seq_len, values["mask_alpha"], values["mask_beta"]))
    values |= {"uncased": tokenizer.uncased, "keep_accents": tokenizer.keep_accents}
    return RecordSettings(**values, vocab_size=tokenizer.vocab_size, vocab_sha256=tokenizer.sha256)
