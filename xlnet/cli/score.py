"""`xlnet score`: how likely a model finds each text."""

from xlnet.cli import inference_flags
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.errors import InputError
from xlnet.inference import outputs
from xlnet.inference.scoring import ScoreConfig, Scorer

DESCRIPTION = """
Give each text's log-probability, in nats, and its perplexity, by the product rule.

  xlnet score --model=my_model --text='The cat sat on the mat.'
  xlnet score --model=my_model --input=texts.txt --order=random --json
"""
PIECES = Flag("pieces", bool, False, "Also give each token's log-probability.", essential=True)


def main(flags: Flags) -> None:
    if flags.order != "random" and (stray := flags.given("num_orders", "seed")):
        raise InputError(f"--{min(stray)} needs --order=random, not {flags.order}.")
    results = inference_flags.language_model_results(flags, Scorer, from_flags(ScoreConfig, flags))
    outputs.write(flags.output, outputs.score_lines(results, as_json=flags.json, pieces=flags.pieces))


COMMAND = inference_flags.language_model_command(DESCRIPTION, main, *flags_of(ScoreConfig), PIECES)
