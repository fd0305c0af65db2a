"""The `xlnet` command. It loads a subcommand only when one is named."""

import difflib
import importlib
import sys
from collections.abc import Sequence
from typing import NoReturn

from xlnet.errors import BAD_INPUT_STATUS

# name: (the module that holds its COMMAND, what it does)
COMMANDS = {
    "quickstart": ("cli.quickstart", "Go from text to a small pretrained model in a few minutes."),
    "tokenizer": ("cli.tokenizer", "Train a vocabulary."),
    "prepare": ("cli.prepare", "Turn a corpus into pretraining records."),
    "inspect": ("cli.inspect", "Show the tokens, targets and order of pretraining records."),
    "pretrain": ("run_pretrain", "Pretrain a model, or measure its held-out loss."),
    "warmstart": ("cli.warmstart", "Make an XLNet of an encoder that exists, such as XLM-R."),
    "convert": ("cli.convert", "Convert a model between our format, the release's and Hugging Face's."),
    "classifier": ("run_classifier", "Fine-tune, score and use a text classifier."),
    "squad": ("run_squad", "Fine-tune, score and use a model that finds answers in paragraphs."),
    "race": ("run_race", "Fine-tune, score and use a model for multiple-choice questions."),
    "tagger": ("cli.tagger", "Fine-tune, score and use a model that gives each word a tag."),
    "predict": ("cli.predict", "Label a file with a fine-tuned model or its ONNX export."),
    "evaluate": ("cli.evaluate", "Score a fine-tuned model or its ONNX export."),
    "rank": ("cli.rank", "Train a ranker on frozen vectors, and rerank documents for queries."),
    "embed": ("cli.embed", "Turn texts into vectors."),
    "score": ("cli.score", "Give the log-probability and perplexity of texts."),
    "fill": ("cli.fill", "Fill the <mask> tokens in texts."),
    "generate": ("cli.generate", "Continue texts from left to right."),
    "attention": ("cli.attention", "Draw a model's attention, and the masks of an order."),
    "export": ("cli.export", "Write a SavedModel or ONNX for serving."),
}


def run(arguments: Sequence[str]) -> int:
    if not arguments or arguments[0] in ("-h", "--help", "help"):
        print("usage: xlnet COMMAND [flags]\n")
        for name, (_, summary) in COMMANDS.items():
            print(f"  {name:<12}{summary}")
        print("\n`xlnet COMMAND --help` describes a command.")
        return 0
    name, *flags = arguments
    if name not in COMMANDS:
        likely = difflib.get_close_matches(name, COMMANDS) or COMMANDS
        print(f"error: unknown command {name!r}; try {', '.join(likely)}.", file=sys.stderr)
        return BAD_INPUT_STATUS
    return importlib.import_module(f"xlnet.{COMMANDS[name][0]}").COMMAND.run(flags)


def main() -> NoReturn:
    from xlnet.cli.process import exit_with

    exit_with(run(sys.argv[1:]))
