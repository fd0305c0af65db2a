"""`xlnet generate`: continues texts."""

import functools
import sys

from xlnet.cli import inference_flags
from xlnet.cli.flags import Flags, flags_of, from_flags
from xlnet.data_utils.io.tsv import printable
from xlnet.inference import outputs
from xlnet.inference.generation import GenerateConfig, Generator

DESCRIPTION = """
Continue each text from left to right, and write the new text alone. XLNet was not trained to write this way.

  xlnet generate --model=my_model --text='The city lies on' --max_new_tokens=30
  xlnet generate --model=my_model --input=prompts.txt --temperature=0 --json
"""


def main(flags: Flags) -> None:
    is_watched = sys.stdout.isatty() and not (flags.output or flags.json)
    generator = functools.partial(Generator, on_text=_show if is_watched else None)
    config = from_flags(GenerateConfig, flags)
    results = inference_flags.language_model_results(flags, generator, config, one_at_a_time=is_watched)
    if is_watched:
        for _ in results:
            pass
    else:
        outputs.write(flags.output, outputs.continuation_lines(results, as_json=flags.json))


def _show(text: str) -> None:
    print("\n".join(map(printable, text.split("\n"))), end="", flush=True)


COMMAND = inference_flags.language_model_command(DESCRIPTION, main, *flags_of(GenerateConfig))
