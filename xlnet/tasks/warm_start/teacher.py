"""Opens a teacher: a Hugging Face encoder with BERT's layers and XLM-R's kind of vocabulary."""

import dataclasses
import os
import re
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
from sentencepiece import sentencepiece_model_pb2

from xlnet import files, schemas
from xlnet.arrays import Arrays
from xlnet.errors import InputError
from xlnet.modeling.checkpoints.huggingface import adapter, download, folder
from xlnet.modeling.checkpoints.native import CONFIG_FILE
from xlnet.modeling.config import XLNetConfig

VOCABULARY_FILE = "sentencepiece.bpe.model"
CLAMP_LEN = 64  # further off, the fastest sinusoids of R come back into phase

_REMEDY = (
    "A teacher is a BERT or XLM-RoBERTa with a SentencePiece vocabulary, such as FacebookAI/xlm-roberta-base."
)
_TOKENIZER_FILE, _CARD = "tokenizer_config.json", "README.md"
_LICENSE = re.compile(rb"\A---\r?\n(?:(?!---).*\n)*?license:\s*(?:- )?['\"]?([\w.-]+)")

Size = Annotated[int, msgspec.Meta(ge=1)]


class TeacherConfig(msgspec.Struct, frozen=True):
    model_type: Literal["bert", "xlm-roberta"]
    vocab_size: Size
    hidden_size: Size
    num_hidden_layers: Size
    num_attention_heads: Size
    intermediate_size: Size
    max_position_embeddings: Annotated[int, msgspec.Meta(ge=32)]
    layer_norm_eps: float = 1e-12
    # Any other value of these makes another network.
    hidden_act: Literal["gelu"] = "gelu"
    position_embedding_type: Literal["absolute"] = "absolute"
    is_decoder: Literal[False] = False
    auto_map: None = None
    quantization_config: None = None

    @property
    def first_position(self) -> int:
        return 2 if self.model_type == "xlm-roberta" else 0

    def shapes(self, *, with_head: bool) -> dict[str, tuple[int, ...]]:
        """Returns those of the weights that we use, under transformers' names. A 0 stands for any size."""
        width, inner = self.hidden_size, self.intermediate_size
        modules: dict[str, tuple[int, ...]] = {"embeddings.LayerNorm": (width,)}
        if with_head:
            modules |= {"lm_head.dense": (width, width), "lm_head.layer_norm": (width,)}
        layer = {
            **{f"attention.self.{name}": (width, width) for name in ("query", "key", "value")},
            "attention.output.dense": (width, width),
            "attention.output.LayerNorm": (width,),
            "intermediate.dense": (inner, width),
            "output.dense": (width, inner),
            "output.LayerNorm": (width,),
        }
        for index in range(self.num_hidden_layers):
            modules |= {f"encoder.layer.{index}.{name}": shape for name, shape in layer.items()}
        tables = {"word": self.vocab_size, "position": self.max_position_embeddings, "token_type": 0}
        return (
            {f"{name}.weight": shape for name, shape in modules.items()}
            | {f"{name}.bias": shape[:1] for name, shape in modules.items()}
            | {f"embeddings.{name}_embeddings.weight": (rows, width) for name, rows in tables.items()}
        )


class _TokenizerConfig(msgspec.Struct):
    """Other classes number the same pieces otherwise."""

    tokenizer_class: (
        Literal[
            "XLMRobertaTokenizer", "XLMRobertaTokenizerFast", "PreTrainedTokenizerFast", "TokenizersBackend"
        ]
        | None
    ) = None


@dataclasses.dataclass(frozen=True)
class Teacher:
    name: str
    config: TeacherConfig
    vocabulary: sentencepiece_model_pb2.ModelProto
    license: str | None  # as its model card names it

    @classmethod
    def open(cls, name: str) -> Self:
        """Opens a folder or a hub name, and refuses any other kind of model. It reads no weights."""
        path = _folder(name, [CONFIG_FILE, VOCABULARY_FILE, _TOKENIZER_FILE, _CARD])
        for file in (CONFIG_FILE, VOCABULARY_FILE):
            if not files.exists(os.path.join(path, file)):
                raise InputError(f"`teacher={name}` has no {file}. {_REMEDY}")
        config = schemas.read(os.path.join(path, CONFIG_FILE), TeacherConfig, _REMEDY)
        if files.exists(tokenizer := os.path.join(path, _TOKENIZER_FILE)):
            schemas.read(tokenizer, _TokenizerConfig, _REMEDY)
        vocabulary = _read_vocabulary(os.path.join(path, VOCABULARY_FILE))
        if config.vocab_size < len(vocabulary.pieces) + 2 or config.hidden_size % config.num_attention_heads:
            raise InputError(f"the sizes in the {CONFIG_FILE} of {name} don't fit together. Copy it again.")
        stated = files.exists(card := os.path.join(path, _CARD)) and _LICENSE.match(
            files.read_bytes(card, 1 << 16)
        )
        return cls(name, config, vocabulary, stated[1].decode() if stated else None)

    @property
    def max_length(self) -> int:
        return min(self.config.max_position_embeddings - self.config.first_position, 512)

    def read_weights(self, ids: np.ndarray) -> Arrays:
        """Returns the weights, with the embeddings of these token `ids` alone, and of positions from 0."""
        for patterns in download.WEIGHTS_BY_PREFERENCE:
            if path := folder.find_weights(_folder(self.name, [*patterns, "adapter_*"])):
                break
        else:
            raise InputError(
                f"`teacher={self.name}` has no model.safetensors or pytorch_model.bin. Copy it again."
            )
        arrays = adapter.merged(folder.read_arrays(path), os.path.dirname(path), folder.read_arrays)
        stored = {re.sub(r"^(ro)?berta?\.", "", name): array for name, array in arrays.items()}
        weights = {}
        for name, shape in self.config.shapes(with_head="lm_head.dense.weight" in stored).items():
            found = stored[name].shape if name in stored else ()
            if len(found) != len(shape) or any(
                size not in (0, own) for size, own in zip(shape, found, strict=True)
            ):
                raise InputError(f"{path} has no {name} of the shape that its {CONFIG_FILE} gives. {_REMEDY}")
            weights[name] = stored[name]
        words, positions = (f"embeddings.{name}_embeddings.weight" for name in ("word", "position"))
        return weights | {
            words: weights[words][ids],
            positions: weights[positions][self.config.first_position :],
        }

    def student_config(self, n_token: int, *, with_head: bool) -> XLNetConfig:
        config = self.config
        return XLNetConfig(
            n_token=n_token,
            n_layer=config.num_hidden_layers + with_head,
            d_model=config.hidden_size,
            n_head=config.num_attention_heads,
            d_head=config.hidden_size // config.num_attention_heads,
            d_inner=config.intermediate_size,
            clamp_len=CLAMP_LEN,
        )


def _folder(name: str, patterns: list[str]) -> str:
    if not name.startswith(download.SCHEME) and files.is_folder(name):
        return name
    if not download.is_hub_name(name):
        raise InputError(f"`teacher={name}` is no folder. Name one, or a hub model as hf://owner/name.")
    return download.fetch(name, patterns)


def _read_vocabulary(path: str) -> sentencepiece_model_pb2.ModelProto:
    from google.protobuf.message import DecodeError

    try:
        vocabulary = sentencepiece_model_pb2.ModelProto.FromString(files.read_bytes(path))
    except DecodeError:
        raise InputError(f"{path} is damaged. Copy it again.") from None
    is_unigram = vocabulary.trainer_spec.model_type == vocabulary.trainer_spec.UNIGRAM
    if not is_unigram or [each.piece for each in vocabulary.pieces[:3]] != ["<unk>", "<s>", "</s>"]:
        raise InputError(f"{path} is no unigram vocabulary of XLM-R's kind. {_REMEDY}")
    return vocabulary
