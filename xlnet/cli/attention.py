"""`xlnet attention`: plots of attention and of the two streams' masks."""

import os

from xlnet import files
from xlnet.cli import inference_flags, texts
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags
from xlnet.errors import InputError
from xlnet.inference.attention_maps import MAX_TOKENS
from xlnet.settings import check_range

DESCRIPTION = """
Draw what each head attends to, split into the content, position and segment terms, and the attention masks
of the two streams under a factorization order. Prints the plots' paths.

  xlnet attention --model=my_model --text='New York is a city.' --output=plots
  xlnet attention --order=3,2,4,1 --output=plots
"""
MODEL = Flag("model", str, None, "A model folder, a checkpoint or a hub name.", essential=True)
PLOT_FLAGS = (
    Flag("output", str, "attention", "The folder for the plots. Several texts get one each.", essential=True),
    Flag("layers", list[int], None, "The layers to draw, from 1. Default: all.", essential=True),
    Flag("heads", list[int], None, "The heads to draw, from 1. Default: all.", essential=True),
    Flag("order", list[int], None, "The targets' positions, from 1. Default: all, shuffled.", essential=True),
    Flag("seed", int, 0, "Decides that shuffle.", 0),
)


def main(flags: Flags) -> None:
    from xlnet.inference import plots  # Matplotlib would slow --help down

    files.check_writable(flags.output)
    order = _numbers(flags, "order", MAX_TOKENS)
    if flags.model:
        source, runner = inference_flags.open_texts(flags)
        n_layer, n_head = runner.config.n_layer, runner.config.n_head
        layers = _numbers(flags, "layers", n_layer) or range(1, n_layer + 1)
        heads = _numbers(flags, "heads", n_head) or range(1, n_head + 1)
        drawn = plots.plot_texts(runner, source, layers=layers, heads=heads, order=order, seed=flags.seed)
    elif order and flags.text is None and not flags.input:
        drawn = iter([("masks.png", plots.masks([f"x{n + 1}" for n in range(max(order))], order))])
    else:
        raise InputError("name a --model to draw its attention, or give --order alone to draw the masks.")
    for name, figure in drawn:
        print(plots.save(figure, os.path.join(flags.output, name)), flush=True)


def _numbers(flags: Flags, name: str, most: int) -> tuple[int, ...]:
    for number in flags[name]:
        check_range(name, number, 1, most)
    return flags[name]


COMMAND = Command(
    DESCRIPTION,
    {
        "Model": (MODEL, *inference_flags.LOADING_FLAGS),
        "Texts": (*texts.TEXT_FLAGS, *texts.PAIR_FLAGS),
        "Plots": PLOT_FLAGS,
    },
    main,
    positional="text",
)
