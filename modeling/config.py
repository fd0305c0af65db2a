"""The architecture (XLNetConfig, stored with the weights) and the run-time options (XLNetOptions)."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import MISSING
from typing import Any

from xlnet.errors import InputError
from xlnet.lazy import keras
from xlnet.settings import Settings, check_choice, fields_in, setting

ACTIVATIONS = ("gelu", "gelu_exact", "relu")
ATTENTION_TYPES = ("bi", "uni")
SUMMARY_TYPES = ("last", "first", "mean", "attn")
INITIALIZERS = ("normal", "uniform")
LAYER_NORM_EPS = 1e-12
LORA_TARGETS = ("query", "key", "value", "output", "expand", "contract")
# A damaged config file must be refused before its weights are allocated.
MAX_LAYERS = 1_000
MAX_PARAMETERS = 100_000_000_000


@dataclasses.dataclass(frozen=True, kw_only=True)
class XLNetConfig(Settings):
    """The architecture, under the names of the release's xlnet_config.json."""

    n_token: int = setting(MISSING, "The size of the vocabulary.", 1)
    n_layer: int = setting(MISSING, "Layers.", 1, essential=True)
    d_model: int = setting(MISSING, "The width of the model.", 1, essential=True)
    n_head: int = setting(MISSING, "Attention heads.", 1, essential=True)
    d_head: int = setting(MISSING, "The size of each head.", 1, essential=True)
    d_inner: int = setting(MISSING, "The width of the feed-forward layers.", 1, essential=True)
    # gelu is the release's tanh form, and gelu_exact the erf form.
    ff_activation: str = setting("gelu", "The feed-forward activation.", choices=ACTIVATIONS)
    untie_r: bool = setting(True, "Give each layer attention biases of its own.")
    attn_type: str = setting("bi", "uni hides everything to a position's right.", choices=ATTENTION_TYPES)
    same_length: bool = setting(False, "With `attn_type=uni`, every position sees equally many keys.")
    clamp_len: int = setting(-1, "If positive, all greater distances count as this one.")
    layer_norm_eps: float = setting(LAYER_NORM_EPS, "Added to the variance in layer normalization.", 0, 1)

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if type(value) is not field.type:
                raise InputError(f"`{field.name}` is {value!r}, but must be of type {field.type.__name__}.")  # type: ignore[union-attr]
        super().__post_init__()
        if self.d_model % 2:
            raise InputError(f"`d_model` is {self.d_model}, but must be even: half sines, half cosines.")
        per_layer = self.d_model * (5 * self.n_head * self.d_head + 2 * self.d_inner)
        parameters = self.n_token * self.d_model + self.n_layer * per_layer
        if self.n_layer > MAX_LAYERS or parameters > MAX_PARAMETERS:
            raise InputError(
                f"{self.n_layer:,} layers with {parameters:,} parameters are past the limits of "
                f"{MAX_LAYERS:,} and {MAX_PARAMETERS:,}. Check the sizes."
            )

    @classmethod
    def base(cls, n_token: int = 32_000) -> "XLNetConfig":
        """Returns the architecture of XLNet-Base with a vocabulary of `n_token`."""
        return cls(n_token=n_token, n_layer=12, d_model=768, n_head=12, d_head=64, d_inner=3072)

    @classmethod
    def large(cls, n_token: int = 32_000) -> "XLNetConfig":
        """Returns the architecture of XLNet-Large with a vocabulary of `n_token`."""
        return cls(n_token=n_token, n_layer=24, d_model=1024, n_head=16, d_head=64, d_inner=4096)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any], source: str) -> "XLNetConfig":
        """Parses the content of a config file.

        Args:
            values: The file's settings. Those that aren't part of the architecture are ignored.
            source: The file's name, for errors.

        Returns:
            The architecture.
        """
        fields = dataclasses.fields(cls)
        missing = [f.name for f in fields if f.default is MISSING and f.name not in values]
        if missing:
            raise InputError(f"{source} lacks {', '.join(missing)}; is it the config of an XLNet model?")
        try:
            return cls(**fields_in(cls, values))
        except InputError as error:
            raise InputError(f"{source}: {error}") from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class XLNetOptions(Settings):
    """Settings that may differ from one use of the same weights to the next."""

    dropout: float = setting(0.1, "The dropout rate.")
    dropatt: float = setting(0.1, "The dropout rate on attention probabilities.")
    # The release has `dropout` here, and the paper's Table 7 has 0.
    activation_dropout: float | None = setting(
        None, "The rate after the feed-forward activation. Default: `dropout`."
    )
    mem_len: int = setting(0, "Tokens of memory kept from the text before.", 0)
    reuse_len: int = 0  # how many leading positions go into the memory; 0 means all
    bi_data: bool = False  # odd batch elements hold reversed text
    recompute: bool | None = setting(
        None, "Save memory by computing each layer again in the backward pass. Default: if nothing else fits."
    )
    init: str = setting("normal", "How new weights are drawn.", choices=INITIALIZERS)
    init_std: float = setting(0.02, "Their deviation, if normal.", 0)
    init_range: float = setting(0.1, "Their bound, if uniform.", 0)
    # Any of these three turns LoRA on.
    lora_rank: int | None = setting(
        None,
        "Train only the head and low-rank updates of the layers (LoRA). 8 is usual.",
        1,
        1024,
        essential=True,
    )
    lora_alpha: float | None = setting(None, "An update is scaled by this over its rank. Default: 32.", 1e-6)
    lora_targets: Sequence[str] | None = setting(
        None,
        f"The matrices to update, of {', '.join(LORA_TARGETS)}. Default: the last two, the feed-forward layer's.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("dropout", "dropatt", "activation_dropout"):
            if not 0 <= (getattr(self, name) or 0) < 1:
                raise InputError(f"`{name}` is {getattr(self, name)}, but must be at least 0 and below 1.")
        if self.reuse_len < 0:
            raise InputError(f"`reuse_len` is {self.reuse_len}, but can't be negative.")
        if self.lora_rank or self.lora_alpha or self.lora_targets:
            targets = self.lora_targets or LORA_TARGETS[-2:]
            targets = targets.split(",") if isinstance(targets, str) else targets
            for target in targets:
                check_choice("lora_targets", target, LORA_TARGETS)
            targets = tuple(each for each in LORA_TARGETS if each in targets)
            vars(self).update(
                lora_rank=self.lora_rank or 8, lora_alpha=self.lora_alpha or 32.0, lora_targets=targets
            )

    @property
    def lora_scale(self) -> float:
        return (self.lora_alpha or 0) / (self.lora_rank or 1)

    def initializer(self) -> "keras.Initializer":
        """Returns a new initializer. Each weight needs its own: one gives the same draw on every call."""
        if self.init == "uniform":
            return keras.initializers.RandomUniform(-self.init_range, self.init_range)
        return keras.initializers.RandomNormal(stddev=self.init_std)


@dataclasses.dataclass(frozen=True)
class SummaryConfig(Settings):
    """How a sequence is pooled into one vector."""

    summary_type: str = setting("last", "How a sequence becomes one vector.", choices=SUMMARY_TYPES)
    use_summ_proj: bool = setting(True, "Pass that vector through a dense layer and tanh.")
