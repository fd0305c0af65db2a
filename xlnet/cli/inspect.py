"""`xlnet inspect`: pretraining records, for a person or as JSON."""

import itertools
import json
import shutil
import textwrap
from collections.abc import Mapping
from typing import Any

from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags
from xlnet.data_utils.io.tsv import printable
from xlnet.data_utils.pretraining.finding import open_records
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.symbols import SEGMENT_A

DESCRIPTION = """
Show the tokens, targets and factorization order of pretraining records: native or the 2019 release's.

  xlnet inspect records --limit=2
"""

LEGEND = """\
[n:token] is the target that is predicted nth in its part: the reused tokens are one part, A and B the other.
`targets` gives their positions in that order, and `order` each position's rank within its part."""

FLAGS = (
    Flag("record_info_dir", str, None, "The records' folder; it may be given bare.", required=True),
    Flag("limit", int, 3, "How many examples to show; 0 shows all.", 0, 2**62, essential=True),
    Flag("json", bool, False, "Print a JSON object an example.", essential=True),
    Flag("split", str, None, "Show only this split, such as train or dev.", essential=True),
    Flag("sp_path", str, None, "The vocabulary, for records that have none beside them.", essential=True),
)


def main(flags: Flags) -> None:
    given = Tokenizer.from_file(flags.sp_path) if flags.sp_path else None
    records = open_records(
        flags.record_info_dir, split=flags.split, tokenizer=given, allow_missing_tasks=True
    )
    examples = (
        {name: values.tolist() for name, values in example.items()}
        for example in itertools.islice(records.examples(), flags.limit or None)
    )
    if flags.json:
        for example in examples:
            print(json.dumps(example))
        return
    shown = {name: value for name, value in vars(records.settings).items() if name != "vocab_sha256"}
    print(_wrap("settings", " ".join(f"{name}={value}" for name, value in shown.items())), LEGEND, sep="\n")
    if records.tokenizer is None:
        print("These records come without a vocabulary, so ids stand for tokens; --sp_path gives one.")
    for number, example in enumerate(examples, start=1):
        print(f"\nExample {number}{', reversed' if example['is_reversed'] else ''}")
        print(_describe(example, records.settings.reuse_len, records.tokenizer))


def _describe(example: Mapping[str, Any], reuse_len: int, tokenizer: Tokenizer | None) -> str:
    ids, order = example["token_ids"], example["order"]
    tokens = [printable(token) for token in (tokenizer.pieces(ids) if tokenizer else map(str, ids))]
    in_order = sorted(example["targets"], key=order.__getitem__)
    parts = [[p for p in in_order if p < reuse_len], [p for p in in_order if p >= reuse_len]]
    for part in parts:
        for rank, position in enumerate(part, start=1):
            tokens[position] = f"[{rank}:{tokens[position]}]"
    b_start = example["segment_ids"].count(SEGMENT_A)
    lines = {
        "reused": tokens[:reuse_len],
        "A": tokens[reuse_len:b_start],
        "B, next" if example["is_next"] else "B, random": tokens[b_start:],
        "targets": [*parts[0], "|", *parts[1]],
        "order": [*order[:reuse_len], "|", *order[reuse_len:]],
    }
    return "\n".join(_wrap(label, " ".join(map(str, words))) for label, words in lines.items())


def _wrap(label: str, text: str) -> str:
    width = max(40, min(shutil.get_terminal_size().columns, 110))
    return textwrap.fill(
        text, width, initial_indent=label.ljust(11), subsequent_indent=" " * 11, break_on_hyphens=False
    )


COMMAND = Command(DESCRIPTION, {"Flags": FLAGS}, main, positional="record_info_dir")
