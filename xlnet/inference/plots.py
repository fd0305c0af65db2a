"""Plots of attention and of the two streams' masks. A row is a query, and a column a key."""

import io
import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure

from xlnet import files
from xlnet.data_utils.io.tsv import printable
from xlnet.errors import InputError
from xlnet.inference.attention_maps import MAX_TOKENS, AttentionMaps, attention_maps, prepare
from xlnet.inference.runner import Runner, Text
from xlnet.symbols import SEP_ID

MAX_TEXTS = 100  # a corpus that is named by mistake would fill the disk
_MAX_LABELS = 40  # of a longer text, only some tokens are labelled on the axes
_TERMS = ("content", "position", "segment")


def plot_texts(
    runner: Runner,
    texts: Iterable[Text],
    *,
    layers: Sequence[int],
    heads: Sequence[int],
    order: Sequence[int],
    seed: int,
) -> Iterator[tuple[str, Figure]]:
    """Yields the file name and figure of each plot of each text, once all texts are known to be valid.

    Layers, heads and the positions in `order` count from 1. If `order` is empty, `seed` draws one.
    """
    examples = [prepare(runner, text) for text in itertools.islice(texts, MAX_TEXTS + 1)]
    if not 0 < len(examples) <= MAX_TEXTS:
        raise InputError(f"plots are drawn for 1 to {MAX_TEXTS} texts at a time; give that many.")
    # The masks are those of a pair's first text.
    lengths = [max(example["token_ids"].index(SEP_ID), 1) for example in examples]
    stream_masks(min(lengths), order)
    for index, (example, length) in enumerate(zip(examples, lengths, strict=True)):
        maps = attention_maps(runner, example)
        folder = f"text_{index}/" if len(examples) > 1 else ""
        yield f"{folder}overview.png", overview(maps, layers, heads)
        for layer in layers:
            yield f"{folder}layer_{layer}.png", terms(maps, layer, heads)
        shuffled = (1 + np.random.default_rng(seed).permutation(length)).tolist()
        yield f"{folder}masks.png", masks(maps.pieces[:length], order or shuffled)


def overview(maps: AttentionMaps, layers: Sequence[int], heads: Sequence[int]) -> Figure:
    """Plots the attention probabilities, a tile for each head. Layers and heads count from 1."""
    figure = Figure(figsize=(1.2 * len(heads) + 1, 1.2 * len(layers) + 0.8), layout="constrained")
    grid = figure.subplots(len(layers), len(heads), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for (row, column), axes in np.ndenumerate(grid):
        axes.imshow(maps.probabilities[layers[row] - 1, heads[column] - 1], cmap="Blues", vmin=0)
        if row == 0:
            axes.set_title(f"head {heads[column]}", size=9)
        if column == 0:
            axes.set_ylabel(f"layer {layers[row]}", size=9)
    figure.supxlabel("Each head on its own scale", size=8)
    return figure


def terms(maps: AttentionMaps, layer: int, heads: Sequence[int]) -> Figure:
    """Plots each head's content, position and segment terms on one scale, and the softmax of their sum."""
    side = _side(maps.pieces)
    figure = Figure(figsize=(4 * side + 2.6, side * len(heads) + 1.2), layout="constrained")
    grid = figure.subplots(len(heads), 4, squeeze=False, subplot_kw={"xticks": [], "yticks": []})
    for (*for_terms, for_softmax), head in zip(grid, heads, strict=True):
        scores = [getattr(maps, name)[layer - 1, head - 1] for name in _TERMS]
        bound = max(np.abs(scores).max(), 1e-6)
        for axes, score in zip(for_terms, scores, strict=True):
            image = axes.imshow(score, cmap="RdBu_r", vmin=-bound, vmax=bound)
        figure.colorbar(image, ax=for_terms[-1], shrink=0.7)
        image = for_softmax.imshow(maps.probabilities[layer - 1, head - 1], cmap="Blues", vmin=0)
        figure.colorbar(image, ax=for_softmax, shrink=0.7)
        for_terms[0].set_ylabel(f"layer {layer}, head {head}")
        _label_axis(for_terms[0], "y", maps.pieces)
    for top, bottom, title in zip(grid[0], grid[-1], (*_TERMS, "softmax of their sum"), strict=True):
        top.set_title(title)
        _label_axis(bottom, "x", maps.pieces)
    return figure


def stream_masks(length: int, order: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """Returns the attention masks of the content and query streams. Positions not in `order` come first."""
    if len(set(order)) < len(order) or not all(1 <= position <= length <= MAX_TOKENS for position in order):
        raise InputError(
            f"`order={','.join(map(str, order)):.80}` must name positions from 1 to "
            f"{min(length, MAX_TOKENS)}, each at most once, such as 3,2,4,1."
        )
    ranks = np.zeros(length, np.int32)
    ranks[np.array(order, int) - 1] = 1 + np.arange(len(order))
    return ranks <= ranks[:, None], ranks < ranks[:, None]


def masks(tokens: Sequence[str], order: Sequence[int]) -> Figure:
    """Plots the two streams' attention masks under a factorization order, as in the paper's figure 1."""
    side = _side(tokens) + 1
    figure = Figure(figsize=(2 * side + 1.5, side + 1.2), layout="constrained")
    titles = ("content stream h: sees itself", "query stream g: doesn't")
    is_target = np.isin(1 + np.arange(len(tokens)), order)
    rows = (np.ones_like(is_target), is_target)  # only the targets have a query
    linewidth = 0.5 if len(tokens) <= _MAX_LABELS else 0
    for axes, mask, has_row, title in zip(
        figure.subplots(1, 2), stream_masks(len(tokens), order), rows, titles, strict=True
    ):
        shades = np.column_stack([has_row, np.where(mask, 2, 0)])  # hidden, the memory, or a visible token
        colours = ListedColormap(["white", "silver", "tab:red"])
        axes.pcolormesh(
            np.arange(len(tokens) + 1), np.arange(len(tokens)), shades, cmap=colours, vmin=0, vmax=2,
            edgecolors="lightgrey", linewidth=linewidth,
        )  # fmt: skip
        axes.set(title=title, aspect="equal", ylim=(len(tokens) - 0.5, -0.5))
        _label_axis(axes, "x", ["memory", *tokens])
        _label_axis(axes, "y", tokens)
    shown = [*map(str, order[:12])]
    if len(order) > 12:
        shown.append("…")
    figure.suptitle(f"Order {' → '.join(shown)}. A row sees the coloured columns.")
    return figure


def save(figure: Figure, path: str) -> str:
    """Writes a PNG file, and returns its path."""
    png = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # such a character is drawn as a box
        figure.savefig(png, format="png", dpi=100)
    files.write_bytes(path, png.getvalue())
    return path


def _side(tokens: Sequence[str]) -> float:
    """Returns a tile's side in inches."""
    return max(2.0, 0.13 * min(len(tokens), _MAX_LABELS))


def _label_axis(axes: Axes, axis: str, tokens: Sequence[str]) -> None:
    step = 1 if len(tokens) <= _MAX_LABELS else len(tokens) // 20
    ticks = range(0, len(tokens), step)
    names = [printable(tokens[tick]) for tick in ticks]
    set_ticks, rotation = (axes.set_xticks, 90) if axis == "x" else (axes.set_yticks, 0)
    set_ticks(ticks, names, size=8, rotation=rotation, parse_math=False)  # a token may hold a $
