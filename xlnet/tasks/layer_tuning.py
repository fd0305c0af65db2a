"""How much the lower layers may move in fine-tuning: layer-wise decay (appendix A.4) and frozen layers."""

import dataclasses
import re

from xlnet.settings import setting
from xlnet.training.optimizer import Weight

_LAYER = re.compile(r"backbone/layer_(\d+)/")
_OUTSIDE_THE_RELEASES_LAYERS = re.compile("/(biases|segments)/")


@dataclasses.dataclass(kw_only=True, eq=False)
class LayerTuning:
    lr_layer_decay_rate: float = setting(
        1.0, "Each layer moves by this factor less than the one above.", 0, 1
    )
    layer_decay_mode: str = setting(
        "gradient", "What that scales; the paper says rate.", choices=("gradient", "rate")
    )
    freeze_layers: int = setting(0, "Leave this many of the lowest layers, and the embeddings, unchanged.", 0)

    def tuned(self, name: str, weight: Weight, n_layer: int) -> Weight:
        """Returns the weight, frozen or scaled as its layer is to be."""
        if not name.startswith("backbone/"):
            return weight
        in_layer = _LAYER.match(name)
        layer = int(in_layer[1]) if in_layer else -1
        scale = self.lr_layer_decay_rate ** (n_layer - 1 - layer)
        weight = dataclasses.replace(weight, frozen=self.freeze_layers > max(layer, 0))
        if self.layer_decay_mode == "rate":
            return dataclasses.replace(weight, rate_scale=scale)
        if in_layer and not _OUTSIDE_THE_RELEASES_LAYERS.search(name):
            return dataclasses.replace(weight, gradient_scale=scale)
        return weight
