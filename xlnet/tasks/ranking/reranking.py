"""Trains a ranker on a frozen model's vectors, reranks documents with it, and scores the result."""

import dataclasses
import hashlib
import logging
import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.progress import progress_bar
from xlnet.settings import check_range
from xlnet.tasks.ranking.data import RankingSet
from xlnet.tasks.ranking.metrics import ranking_metrics
from xlnet.tasks.ranking.model import MEANS, FeatureConfig, fit_ranker, hinge_loss, kernel_features
from xlnet.tasks.ranking.ranker_file import StoredRanker

log = logging.getLogger(__name__)

Run = dict[str, list[tuple[float, str]]]  # each query's scores and documents, best first

MAX_PAIRS_PER_QUERY = 2_500  # more are sampled down to this


@dataclasses.dataclass(frozen=True)
class FrozenModel:
    path: str
    tokenizer: Tokenizer
    backbone: Any  # an XLNet, whose import would load Keras
    embed: Callable[[Iterable[list[int]], int], Iterator[np.ndarray]]  # texts' ids, a layer -> a [T, D] each

    def fingerprint(self) -> str:
        """Returns a digest that tells this model from another, in whichever format it is stored."""
        tokenizer, config = self.tokenizer, self.backbone.config
        settings = (tokenizer.uncased, tokenizer.keep_accents, config.clamp_len, config.attn_type)
        digest = hashlib.sha256(tokenizer.model_bytes + repr(settings).encode())
        for block in self.backbone.blocks:
            digest.update(block.feed_forward.expand.kernel.numpy().tobytes())
        return digest.hexdigest()[:16]


def train(
    model: FrozenModel, data: RankingSet, config: FeatureConfig, *, weight_decay: float
) -> StoredRanker:
    """Returns a ranker that is fitted to put each query's better graded documents first."""
    pairs = _training_pairs(data)
    features = _features(model, data, config)
    weights, bias = fit_ranker(features, pairs, weight_decay=weight_decay)
    loss, _ = hinge_loss(features @ weights + bias, pairs)
    log.info(f"The hinge loss on {len(pairs):,} pairs fell from 1 to {loss:.4f}.")
    path = os.path.abspath(model.path) if os.path.exists(model.path) else model.path
    return StoredRanker(path, model.fingerprint(), config, bias, weights.tolist())


def rerank(model: FrozenModel, stored: StoredRanker, data: RankingSet) -> Run:
    """Returns the new run. Scores are float32 and ties go by id, so that trec_eval reads the same order."""
    if stored.fingerprint != model.fingerprint():
        raise InputError(
            f"{model.path} is not the model that this ranker was trained on. Name that with `model`, "
            "and repeat settings such as `uncased`."
        )
    # The model's tanh would keep their order, but round the highest to a tie.
    logits = _features(model, data, stored.settings) @ stored.weights + stored.bias
    scores = iter(logits.astype(np.float32).tolist())
    return {
        query: sorted(((next(scores), document) for document in documents), reverse=True)
        for query, documents in data.candidates.items()
    }


def evaluate(run: Run, data: RankingSet) -> dict[str, float]:
    """Returns the run's metrics under the judgments in `data`."""
    metrics = ranking_metrics({query: [document for _, document in run[query]] for query in run}, data.qrels)
    if left_out := len(run) - metrics["eval_queries"]:
        log.warning("%d of the %d queries have no relevant document, and aren't scored.", left_out, len(run))
    return metrics


def _features(model: FrozenModel, data: RankingSet, config: FeatureConfig) -> np.ndarray:
    """Returns [candidates, 11 a layer], in the order of `data.candidates`. Each text is read once a layer."""
    n_layer = model.backbone.config.n_layer
    for layer in config.layers:
        check_range("layers", layer, -n_layer - 1, n_layer)
    queries = _tokenize(model.tokenizer, "queries", data.queries, config.max_query_length)
    documents = _tokenize(model.tokenizer, "documents", data.documents, config.max_document_length)
    candidates = [(query, document) for query, listed in data.candidates.items() for document in listed]
    uses = defaultdict[str, list[tuple[int, str]]](list)
    for index, (query, document) in enumerate(candidates):
        uses[document].append((index, query))

    def embed(texts: dict[str, np.ndarray], layer: int) -> Iterator[tuple[str, np.ndarray]]:
        return zip(texts, model.embed((ids.tolist() for ids in texts.values()), layer), strict=True)

    features = np.zeros((len(candidates), len(config.layers), len(MEANS)))
    total = len(documents) * len(config.layers)
    with progress_bar("Reading", total=total, unit="document", leave=False) as bar:
        for column, layer in enumerate(config.layers):
            query_vectors = dict(embed(queries, layer))
            for document, vectors in embed(documents, layer):
                for index, query in uses[document]:
                    features[index, column] = kernel_features(query_vectors[query], vectors)
                bar.update()
    return features.reshape(len(candidates), -1)


def _training_pairs(data: RankingSet) -> np.ndarray:
    """Returns [n, 2]: the indices of a positive and a negative candidate for the same query."""
    pairs, start, rng = [], 0, np.random.default_rng(0)
    for query, documents in data.candidates.items():
        grades = np.maximum([data.qrels.get(query, {}).get(document, 0) for document in documents], 0)
        own = np.argwhere(grades[:, None] > grades)
        if len(own) > MAX_PAIRS_PER_QUERY:
            own = rng.choice(own, MAX_PAIRS_PER_QUERY, replace=False)
        pairs.append(start + own)
        start += len(documents)
    if not sum(map(len, pairs)):
        raise InputError(
            f"{data.path}: no query has two documents of different grades to learn from. "
            "Check `qrels_file` and its ids, or WikiQA's Label column."
        )
    return np.concatenate(pairs)


def _tokenize(tokenizer: Tokenizer, kind: str, texts: dict[str, str], limit: int) -> dict[str, np.ndarray]:
    encoded, truncated = {}, 0
    for name, text in texts.items():
        token_ids = tokenizer.encode(text)
        encoded[name] = np.array(token_ids[:limit], np.int32)
        if len(token_ids) > limit:
            truncated += 1
    log.info(f"{len(texts):,} {kind}, {truncated:,} cut to {limit:,} tokens.")
    return encoded
