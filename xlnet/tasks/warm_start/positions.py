"""What the teacher's absolute positions do: to its attention, which distances can do too, and to its hidden states."""

import numpy as np
import scipy

from xlnet.modeling.config import XLNetConfig, XLNetOptions
from xlnet.tasks.warm_start.encoder import Encoder

_ITERATIONS = 10
_RIDGE = 1e-3  # fine-tuning applies dropout to R, which turns large coefficients that cancel into noise
_COMPONENTS = 96  # of the position embeddings, which hold nearly all of their variance


def fit_position_scores(
    by_content: np.ndarray, wanted: np.ndarray, is_counted: np.ndarray, config: XLNetConfig
) -> tuple[np.ndarray, np.ndarray]:
    """Returns coefficients w [D, N] for the scores R_(i-j) . w, and the attention that they give.

    They minimize the cross-entropy to the attention that is `wanted`, by iterative scaling.

    Args:
        by_content: [B, N, T, T], the attention without a position term.
        wanted: [B, N, T, T].
        is_counted: [B, T], the tokens whose distances are the teacher's.
        config: The student's.
    """
    from xlnet.modeling.positions import relative_position_embeddings

    clamp, steps = config.clamp_len, np.arange(wanted.shape[-1])
    r = np.asarray(relative_position_embeddings(config, XLNetOptions(), clamp, clamp + 1, None)[0], float)
    basis = np.linalg.svd(r - r.mean(axis=0), full_matrices=False)[2]  # w needs no more than S dimensions
    r = (r - r.mean(axis=0)) @ basis.T
    row = clamp - np.clip(steps[:, None] - steps, -clamp, clamp)  # of R, for a query and a key

    def by_distance(probs: np.ndarray) -> np.ndarray:
        """Returns each head's mean attention at each distance, [N, S]."""
        masses = [np.bincount(row.ravel(), head.ravel(), len(r)) for head in probs]
        return np.array(masses) / is_counted.sum() + 1e-6

    counted = (is_counted[:, :, None] & is_counted[:, None, :])[:, None]
    theirs, counted_content = by_distance((wanted * counted).sum(axis=0)), by_content * counted
    w = np.zeros((config.n_head, len(basis)))
    for iteration in range(_ITERATIONS + 1):
        scores = w @ r.T
        factors = np.exp(scores - scores.max(axis=1, keepdims=True), dtype="float32")[:, row]
        inverse_sums = 1 / np.maximum(np.einsum("bnqk,nqk->bnq", by_content, factors), 1e-30)
        if iteration == _ITERATIONS:
            break
        ours = by_distance(factors * np.einsum("bnqk,bnq->nqk", counted_content, inverse_sums))
        # With the logarithmic mean as the curvature, a step multiplies each distance's attention by theirs / ours.
        curvature = ours * scipy.special.exprel(np.log(theirs / ours))
        hessians = r.T * curvature[:, None, :] @ r + _RIDGE * np.eye(len(basis))
        w += np.linalg.solve(hessians, ((theirs - ours) @ r - _RIDGE * w)[..., None])[..., 0]
    return (w @ basis).T, by_content * factors * inverse_sums[..., None]


def fit_position_means(teacher: Encoder, positions: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Returns the mean of `errors` [B, T, D] at each position, less that at all. No XLNet can learn this part."""
    table = teacher.weights["embeddings.position_embeddings.weight"][: positions.shape[1]]
    is_text = positions > 0  # <cls> has a position of its own, and so can
    features = np.linalg.svd(table[1:] - table[1:].mean(axis=0), full_matrices=False)[0][:, :_COMPONENTS]
    features -= features[positions[is_text] - 1].mean(axis=0)
    seen = features[positions[is_text] - 1]
    coefficients = np.linalg.solve(seen.T @ seen + 0.1 * np.eye(seen.shape[1]), seen.T @ errors[is_text])
    return np.pad(features @ coefficients, [(1, 0), (0, 0)])
