"""The kernel-pooling ranker (K-NRM; Xiong et al. 2017), which appendix A.3 puts on frozen XLNet vectors."""

import dataclasses

import numpy as np

from xlnet.settings import Settings, setting

# The first kernel counts exact matches. Its width is far above the rounding of a float32 cosine.
MEANS = np.array([1.0, *np.linspace(0.9, -0.9, 10)], np.float32)
SIGMAS = np.array([1e-3, *[0.1] * 10], np.float32)
FLOOR, SCALE = 1e-10, 0.01


@dataclasses.dataclass(frozen=True, kw_only=True)
class FeatureConfig(Settings):
    """All that the features depend on, besides the model."""

    # Only the embedding table has exact matches, and only the layers have context.
    layers: tuple[int, ...] = setting(
        (0, -1), "The layers whose vectors are compared; 0 is the embedding table."
    )
    max_query_length: int = setting(64, "Queries are cut to this many tokens.", 1, 512)
    max_document_length: int = setting(2048, "Documents are cut to this many.", 1, 1 << 16)
    max_seq_length: int  # with which the model reads a text
    mem_len: int


def kernel_features(query: np.ndarray, document: np.ndarray) -> np.ndarray:
    """Returns the log of how often each kernel matches, [11], for two texts' token vectors [T, D]."""
    cosines = _unit(query) @ _unit(document).T
    soft_counts = np.exp(-np.square(cosines[..., None] - MEANS) / (2 * SIGMAS**2)).sum(axis=1)
    return SCALE * np.log(np.maximum(soft_counts, FLOOR)).sum(axis=0)


def hinge_loss(logits: np.ndarray, pairs: np.ndarray) -> tuple[float, np.ndarray]:
    """Returns the mean of max(0, 1 - positive + negative score) over `pairs` [n, 2], and its gradient."""
    scores, (positive, negative) = np.tanh(logits), pairs.T
    losses = np.maximum(0, 1 - scores[positive] + scores[negative])
    up = np.bincount(negative[losses > 0], minlength=len(scores))
    down = np.bincount(positive[losses > 0], minlength=len(scores))
    return float(losses.mean()), (up - down) / len(pairs) * (1 - scores**2)


def fit_ranker(features: np.ndarray, pairs: np.ndarray, *, weight_decay: float) -> tuple[np.ndarray, float]:
    """Returns the weights and bias that minimize the hinge loss. L-BFGS needs no learning rate, batches or seed."""
    from scipy import optimize

    mean, std = features.mean(axis=0), np.maximum(features.std(axis=0), 1e-6)
    inputs = np.column_stack([(features - mean) / std, np.ones(len(features))])

    def objective(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = hinge_loss(inputs @ weights, pairs)
        return loss + weight_decay * weights @ weights / 2, gradient @ inputs + weight_decay * weights

    fitted = optimize.minimize(objective, np.zeros(inputs.shape[1]), jac=True, method="L-BFGS-B").x
    weights = fitted[:-1] / std
    return weights, float(fitted[-1] - mean @ weights)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
