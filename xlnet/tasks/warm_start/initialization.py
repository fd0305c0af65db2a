"""The student's first weights: the teacher's matrices, and stand-ins for what XLNet's layer lacks.

It has no absolute positions, no biases on its values and outputs, and nothing between its last layer and the softmax.
"""

import numpy as np
import scipy

from xlnet.arrays import Arrays
from xlnet.lazy import ops
from xlnet.modeling.config import XLNetConfig
from xlnet.progress import progress_bar
from xlnet.symbols import CLS_ID, MASK_ID, PAD_ID, SEP_ID
from xlnet.tasks.warm_start.encoder import Encoder
from xlnet.tasks.warm_start.positions import fit_position_means, fit_position_scores

_RENAMED = {
    "attention_norm/gamma": "attention.output.LayerNorm.weight",
    "attention_norm/beta": "attention.output.LayerNorm.bias",
    "feed_forward/expand/kernel": "intermediate.dense.weight",
    "feed_forward/expand/bias": "intermediate.dense.bias",
    "feed_forward/contract/kernel": "output.dense.weight",
    "feed_forward/contract/bias": "output.dense.bias",
    "output_norm/gamma": "output.LayerNorm.weight",
    "output_norm/beta": "output.LayerNorm.bias",
}
# The exact shift can be ten times as long as a hidden state, which dropout would turn into noise.
_DAMPING = 0.01
# That of q + v, in deviations of q along it. A longer one makes each step of W_r count for more.
_BIAS_LENGTH = 10
# Those of the logits that are tried. Under less, no token could become likely.
_SPREADS = np.geomspace(0.5, 5, 11)


def initial_weights(
    teacher: Encoder, config: XLNetConfig, sample: Arrays, counts: np.ndarray
) -> tuple[Arrays, np.ndarray]:
    """Returns them under their native names, and what each of the teacher's layers owes to the position, [L, T, D].

    `sample` is a few packed sequences, and `counts` says how often each token occurs.
    """
    token_ids, positions = sample["token_ids"], sample["positions"]
    mask = sample["text"][:, :, None] == sample["text"][:, None, :]
    embedding = _embedding(teacher, config.n_token, positions.shape[1])
    theirs, ours = teacher.embed(token_ids, positions), embedding[token_ids]
    layers, shifts, by_position = [], [], []
    count = teacher.config.num_hidden_layers
    for index in progress_bar(
        "Fitting positions", iterable=range(count), total=count, unit="layer", leave=False
    ):
        wanted, by_content = teacher.attention(index, theirs, mask), teacher.attention(index, ours, mask)
        scores, probs = fit_position_scores(
            np.asarray(by_content), np.asarray(wanted), token_ids != CLS_ID, config
        )
        layer, shift = _layer(teacher, index, np.asarray(ours), scores, config)
        layers.append(layer)
        shifts.append(shift)
        theirs, ours = teacher.update(index, theirs, wanted), teacher.update(index, ours, probs)
        by_position.append(fit_position_means(teacher, positions, np.asarray(theirs - ours)))
    embedding += shifts[0]
    for layer, shift in zip(layers, shifts[1:], strict=False):
        layer["output_norm/beta"] = layer["output_norm/beta"] + shift

    is_target = (np.arange(token_ids.shape[1]) % 7 == 1) & ~np.isin(token_ids, (SEP_ID, CLS_ID, PAD_ID))
    g = np.asarray(teacher(np.where(is_target, MASK_ID, token_ids), positions, mask)[-1])[is_target]
    if config.n_layer > count:
        head, g = _head_as_layer(teacher, layers[-1], g)
        layers.append(head)
    scale, bias = _softmax(embedding, g, token_ids[is_target], counts)
    for name in ("attention/query", "attention/key"):  # the first LayerNorm undoes the rest of that scale
        layers[0][name] = layers[0][name] / scale
    weights = {
        f"backbone/layer_{i}/{name}": each for i, layer in enumerate(layers) for name, each in layer.items()
    }
    embedding *= scale
    weights |= {
        "backbone/embedding": embedding,
        "lm/mask_embedding": embedding[None, None, MASK_ID],
        "lm/bias": bias,
    }
    return {name: each.astype("float32") for name, each in weights.items()}, np.array(by_position, "float32")


def _embedding(teacher: Encoder, n_token: int, length: int) -> np.ndarray:
    """Returns each token's mean input over the early positions. <cls> has the one position of the teacher's <s>."""
    tokens, positions = np.arange(n_token, dtype="int32"), np.arange(1, min(length, 128), 8, dtype="int32")
    embedding = np.zeros((n_token, teacher.config.hidden_size), "float32")
    for position in positions:
        embedding += np.asarray(teacher.embed(tokens, position[None])) / len(positions)
    embedding[CLS_ID] = teacher.embed(tokens[None, CLS_ID], tokens[:1])[0]
    return embedding


def _layer(
    teacher: Encoder, index: int, x: np.ndarray, scores: np.ndarray, config: XLNetConfig
) -> tuple[Arrays, np.ndarray]:
    """Returns a layer that acts on x + shift as the teacher's does on x, and that shift."""

    def weight(name: str) -> np.ndarray:
        return teacher.weights[f"encoder.layer.{index}.{name}"].T

    heads = (config.n_head, config.d_head)
    w_q, w_k, w_v = (weight(f"attention.self.{name}.weight") for name in ("query", "key", "value"))
    w_o = weight("attention.output.dense.weight")
    # A shift reaches the sum by the residual and by the values: shift (I + W_v W_o) = b_v W_o + b_o.
    through = np.eye(config.d_model) + w_v @ w_o
    bias = weight("attention.self.value.bias") @ w_o + weight("attention.output.dense.bias")
    shift = np.linalg.solve(through @ through.T + _DAMPING * np.eye(config.d_model), through @ bias)

    # q + v points where q varies least, so that the position term hardly depends on the token.
    q = ((x + shift) @ w_q).reshape(-1, *heads)
    variances, directions = np.linalg.eigh([np.cov(q[:, head].T) for head in range(config.n_head)])
    direction, length = directions[..., 0], _BIAS_LENGTH * np.sqrt(np.maximum(variances[:, :1], 1e-2))
    attention = {
        "query": w_q,
        "key": w_k,
        "value": w_v,
        "output": w_o.T,
        "position": scores[..., None] * direction / length * config.d_head**0.5,
    }
    layer = {f"attention/{name}": each.reshape(-1, *heads) for name, each in attention.items()}
    layer["attention/biases/content"] = (weight("attention.self.query.bias") - shift @ w_q).reshape(heads)
    layer["attention/biases/position"] = length * direction - q.mean(axis=0)
    layer["attention/biases/segment"] = layer["attention/biases/content"]
    layer["attention/segments/embedding"] = np.zeros((2, *heads))
    return layer | {ours: weight(theirs) for ours, theirs in _RENAMED.items()}, shift


def _head_as_layer(teacher: Encoder, below: Arrays, g: np.ndarray) -> tuple[Arrays, np.ndarray]:
    """Returns a layer that adds the teacher's head, LayerNorm(gelu(dense(g))), to its input g, and its output."""
    width, weights = g.shape[1], teacher.weights
    activated = np.asarray(ops.gelu(teacher.dense("lm_head.dense", ops.array(g)), approximate=False))
    contract = (
        (np.eye(width) - 1 / width) * weights["lm_head.layer_norm.weight"] / activated.std(axis=1).mean()
    )
    summed = g + activated @ contract
    layer = {name: np.array(each) for name, each in below.items()}  # idle parts must be able to learn
    layer["attention/output"][:] = layer["feed_forward/contract/kernel"][:] = layer["output_norm/beta"][:] = 0
    layer["attention_norm/gamma"][:], layer["attention_norm/beta"][:] = g.std(axis=1).mean(), g.mean()
    layer["feed_forward/expand/kernel"][:, :width] = weights["lm_head.dense.weight"].T
    layer["feed_forward/expand/bias"][:width] = weights["lm_head.dense.bias"]
    layer["feed_forward/contract/kernel"][:width] = contract
    layer["feed_forward/contract/bias"][:] = -summed.mean(axis=0)
    layer["output_norm/gamma"][:] = 1
    return layer, scipy.stats.zscore(summed - summed.mean(axis=0), axis=1)


def _softmax(
    embedding: np.ndarray, g: np.ndarray, labels: np.ndarray, counts: np.ndarray
) -> tuple[float, np.ndarray]:
    """Returns the scale of the tied embedding that predicts `labels` best from g, and the bias that goes with it."""
    unigrams = np.log((counts + 0.1) / (counts + 0.1).sum(), dtype="float32")
    logits = (g - g.mean(axis=0)).astype("float32") @ embedding.T

    def loss(scale: float) -> float:
        log_probs = scipy.special.log_softmax(np.float32(scale) * logits + unigrams, axis=1)
        return -log_probs[np.arange(len(labels)), labels].mean()

    scale = float(min(_SPREADS / logits.std(axis=1).mean(), key=loss))
    bias = unigrams - scale * embedding @ g.mean(axis=0)
    return scale, bias - bias.mean()
