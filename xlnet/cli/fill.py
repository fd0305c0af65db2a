"""`xlnet fill`: candidates for the mask tokens in each text."""

from xlnet.cli import inference_flags
from xlnet.cli.flags import Flags, flags_of, from_flags
from xlnet.inference import outputs
from xlnet.inference.filling import FillConfig, Filler

DESCRIPTION = """
Fill each <mask> with a token. Several are filled jointly, each seeing those before it.

  xlnet fill --model=my_model --text='She drank a cup of <mask>.'
  xlnet fill --model=my_model --text='<mask> <mask> is a city.' --json
"""


def main(flags: Flags) -> None:
    results = inference_flags.language_model_results(flags, Filler, from_flags(FillConfig, flags))
    outputs.write(flags.output, outputs.candidate_lines(results, as_json=flags.json))


COMMAND = inference_flags.language_model_command(DESCRIPTION, main, *flags_of(FillConfig))
