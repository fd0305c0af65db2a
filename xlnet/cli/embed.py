"""`xlnet embed`: vectors for texts and their tokens."""

from xlnet.cli import inference_flags, texts
from xlnet.cli.command import Command
from xlnet.cli.flags import Flag, Flags, flags_of, from_flags
from xlnet.inference import outputs
from xlnet.inference.embedding import EmbedConfig, Embedder

DESCRIPTION = """
Turn each text, or pair of texts, into a vector. A text longer than --max_seq_length is read through
the memory.

  xlnet embed --model=my_model --text='New York is a city.'
  xlnet embed --model=my_model --input=texts.txt --output=vectors.npy
"""
VECTOR_FLAGS = (
    Flag("output", str, None, "A .npy or a JSON Lines file. Default: standard output.", essential=True),
    *flags_of(EmbedConfig),
)


def main(flags: Flags) -> None:
    source, runner = inference_flags.open_texts(flags)
    results = source.results(Embedder(runner, from_flags(EmbedConfig, flags)))
    embeddings = (embedding for _, embedding in results)
    if (flags.output or "").lower().endswith(".npy"):
        outputs.write_embedding_array(flags.output, embeddings, runner.config.d_model, pieces=flags.pieces)
    else:
        outputs.write(flags.output, outputs.embedding_lines(embeddings))


COMMAND = Command(
    DESCRIPTION,
    {
        "Model": (inference_flags.MODEL, *inference_flags.EMBEDDING_FLAGS),
        "Texts": (*texts.TEXT_FLAGS, *texts.PAIR_FLAGS),
        "Vectors": VECTOR_FLAGS,
    },
    main,
    positional="text",
)
