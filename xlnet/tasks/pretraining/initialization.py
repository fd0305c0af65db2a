"""Initial embeddings that already hold what a new model would spend its first steps learning."""

import math

import numpy as np
import scipy.sparse
from sklearn.utils.extmath import randomized_svd

from xlnet.data_utils.pretraining.batches import sample_text
from xlnet.data_utils.pretraining.record_set import RecordSet
from xlnet.modeling.language_model import LanguageModel

_SAMPLE_TOKENS_PER_ID, _MAX_SAMPLE_TOKENS = 500, 20_000_000
_EMBEDDING_STD = 0.2


def initialize_embeddings(model: LanguageModel, records: RecordSet) -> None:
    """Sets the embeddings, and the output layer that is tied to them, from the corpus. Every worker gets the same."""
    backbone, config = model.backbone, model.backbone.config
    text = sample_text(records, min(_SAMPLE_TOKENS_PER_ID * config.n_token, _MAX_SAMPLE_TOKENS))
    counts = np.bincount(text.ravel(), minlength=config.n_token) + 1
    unigram = counts / counts.sum()
    backbone.embedding.assign_add(_EMBEDDING_STD * token_vectors(text, unigram, config.d_model))
    model.head.bias.assign(np.log(unigram) - np.log(unigram).mean())
    gain = 1 / (_EMBEDDING_STD * math.sqrt(config.d_model))  # gives the logits a deviation of 1, at any width
    backbone.blocks[-1].output_norm.gamma.assign(np.full(config.d_model, gain))


def token_vectors(text: np.ndarray, unigram: np.ndarray, width: int) -> np.ndarray:
    """Returns [V, D] with a deviation of 1, in which tokens that have like neighbours in `text` [N, T] are alike.

    They factorize the positive pointwise mutual information between a token and those on either side of it, as in
    Levy, Goldberg and Dagan (2015). A token that the text lacks gets a random vector.
    """
    size, generator = len(unigram), np.random.default_rng(0)
    left, right = text[:, :-1].ravel(), text[:, 1:].ravel()
    pairs = scipy.sparse.csr_array((np.ones(len(left), np.float32), (left, right)), (size, size))
    counts = scipy.sparse.hstack([pairs, pairs.T]).tocoo()
    smoothed = unigram**0.75 / np.sum(unigram**0.75)  # or rare neighbours would dominate
    pmi = np.log(counts.data / len(left) / unigram[counts.row] / smoothed[counts.col % size])
    counts.data = np.maximum(pmi, 0).astype(np.float32)
    u, s, _ = randomized_svd(counts.tocsr(), width + 1, n_iter=3, random_state=0)
    vectors = (u * np.sqrt(s))[:, 1:]  # the first component says only how common a token is
    rotation, _ = np.linalg.qr(generator.normal(size=(width, width)))  # evens out the coordinates
    vectors = (vectors - vectors.mean(axis=0)) @ rotation[: vectors.shape[1]]
    is_unknown = (counts.sum(axis=1) == 0) | ~vectors.any(axis=1)
    vectors[is_unknown] = generator.normal(size=(is_unknown.sum(), width))
    return vectors / np.sqrt(np.mean(vectors**2, axis=1, keepdims=True))
