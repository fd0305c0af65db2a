"""`xlnet prepare`: the release's data_utils.py."""

import os

from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, ignored
from xlnet.data_utils.io.tables import ReadOptions
from xlnet.data_utils.pretraining.corpus_to_records import SETTINGS, prepare
from xlnet.data_utils.pretraining.manifest import RECORDS_FOLDER, RecordSettings
from xlnet.data_utils.pretraining.prepare_config import PrepareConfig
from xlnet.data_utils.pretraining.sampler_config import SamplerConfig

DESCRIPTION = """
Turn a corpus into pretraining records, each with its targets and factorization order.
If it is interrupted, the same command continues. Settings that are left out are those of the records in --save_dir.

  xlnet prepare --input_glob='corpus/*.txt' --sp_path=spiece.model --save_dir=records --seq_len=128
"""

ANY_BATCH = "The records fit any batch size and any devices."

CORPUS_FLAGS = (  # `xlnet tokenizer` has them too
    *flags_of(PrepareConfig, "input_glob", required=True),
    *flags_of(PrepareConfig, "corpus_format"),
    *flags_of(ReadOptions, "text_column", "header", "quoted", "encoding"),
)
INPUT_FLAGS = (
    *CORPUS_FLAGS,
    Flag(
        "sp_path",
        str,
        None,
        "The vocabulary; `xlnet tokenizer` trains one. Default: that of `save_dir`.",
        essential=True,
    ),
    Flag("uncased", bool, None, "Lower-case the text. Default: as the vocabulary was trained."),
    Flag("keep_accents", bool, None, "Keep accents and other marks. Default: likewise."),
    *flags_of(PrepareConfig, "from_raw_text"),
    *flags_of(RecordSettings, "use_eod"),
)
OUTPUT_FLAGS = (
    *flags_of(PrepareConfig, "save_dir", required=True),
    *flags_of(PrepareConfig, "split", "pass_id", "seed"),
)
EXAMPLE_FLAGS = (
    *flags_of(RecordSettings, "seq_len", "reuse_len", "bi_data"),
    *flags_of(SamplerConfig, "num_predict", "mask_alpha", "mask_beta", "span_unit", "perm_size"),
)
MACHINE_FLAGS = (
    *flags_of(PrepareConfig, "workers"),
    *flags_of(PrepareConfig, "num_task", default=1),
    *flags_of(PrepareConfig, "task", default=0),
    *flags_of(PrepareConfig, "cut_files", "runner", "beam_options"),
    ignored("bsz_per_host", int, ANY_BATCH),
    ignored("num_core_per_host", int, ANY_BATCH),
    ignored("use_tpu", bool, ANY_BATCH),
    ignored("num_passes", int, "Run this command once a pass, each time with another --pass_id."),
)


def main(flags: Flags) -> None:
    count = prepare(
        flags.input_glob, sp_path=flags.sp_path, save_dir=flags.save_dir, **flags.given(*SETTINGS)
    )
    print(f"{count:,} {flags.split} records in {os.path.join(flags.save_dir, RECORDS_FOLDER)}")


COMMAND = Command(
    DESCRIPTION,
    {"Corpus": INPUT_FLAGS, "Output": OUTPUT_FLAGS, "Examples": EXAMPLE_FLAGS, "Machines": MACHINE_FLAGS},
    main,
)
