"""The Python equivalent of the commands that use a model."""

import contextlib
import json
import os
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any

from xlnet import engines, files, json_files
from xlnet.arrays import Arrays, join
from xlnet.data_utils.io.columns import is_one, placed_texts
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.errors import InputError
from xlnet.inference import attention_maps
from xlnet.inference.attention_maps import AttentionMaps
from xlnet.inference.embedding import EmbedConfig, Embedder, Embedding
from xlnet.inference.filling import Candidate, FillConfig, Filler
from xlnet.inference.generation import Continuation, GenerateConfig, Generator
from xlnet.inference.labelling import label_file
from xlnet.inference.onnx_runner import OnnxRunner
from xlnet.inference.runner import ExportConfig, InferenceConfig, Runner, Text
from xlnet.inference.scoring import Score, ScoreConfig, Scorer
from xlnet.modeling.checkpoints.storage import StoredModel, read_model
from xlnet.settings import as_path, check_choice, expanded, fields_in
from xlnet.tasks.entry import entry_of
from xlnet.tasks.finetuning import FineTuningTask
from xlnet.tasks.finetuning_config import FineTuningConfig
from xlnet.tasks.inputs import model_inputs
from xlnet.tasks.setup import ModelOverrides, ModelSetup
from xlnet.tasks.unknown_text import check_known
from xlnet.training.reporting import METRICS_FILE, RESULTS_FILE

Texts = str | Iterable[str | tuple[str, str]]


class TrainedModel:
    """A model that is ready for inference, as `xlnet.load` returns it.

    Each method takes a list of texts and returns a list, or takes one string and returns one result.
    In the list, a pair of texts is a tuple. A pandas Series or DataFrame serves as a list.

    Attributes:
        metrics: Its eval_results.json, or nothing if these weights weren't evaluated.
        history: The rows of its metrics.jsonl.
    """

    def __init__(self, runner: Runner) -> None:
        self._runner = runner
        self.metrics, self.history = _results_of(runner.stored)

    def __repr__(self) -> str:
        stored, config = self._runner.stored, self._runner.config
        about = stored.description.task
        parts = [
            about.get("class") or about.get("kind") or "encoder",
            f"{config.n_layer} layer{'s' * (config.n_layer > 1)} of {config.d_model}",
        ]
        if labels := about.get("labels"):
            parts.append(f"labels {reprlib.repr(labels)}")
        return f"<XLNet{' in ONNX' * stored.is_onnx} from {os.path.dirname(stored.path) or '.'}: {', '.join(parts)}>"

    @property
    def tokenizer(self) -> Tokenizer:
        """The model's tokenizer, with the settings that the model was trained with."""
        return self._runner.tokenizer

    def predict(self, inputs: Any) -> Any:
        """Returns a fine-tuned model's prediction for each input. docs/python.md has the forms of both."""
        task = self._task
        if not (examples := task.examples([inputs] if is_one(inputs) else inputs, "predict")):
            return []
        check_known(task.tokenizer, examples, task.text_fields)
        return _like(inputs, self._predictions(examples))

    def predict_file(
        self, input: str | os.PathLike[str], output: str | os.PathLike[str], **options: Any
    ) -> None:
        """Writes a file's rows with their predictions, as `xlnet predict` does.

        Args:
            input: A file in any form that the task reads.
            output: A .csv, .tsv, .json, .jsonl, .parquet or .xlsx file.
            **options: The script's flags for reading a file, such as `text_column`.
        """
        source = self._reader(options, predict_file=as_path(input, "input"))
        label_file(self._task, self._predictions, source, as_path(output, "output"))

    def evaluate(self, data: Any, **options: Any) -> dict[str, Any]:
        """Returns the scores of a fine-tuned model, under the names of `metrics`. It writes nothing.

        Args:
            data: Labelled examples: a path, a DataFrame or the task's Dataset.
            **options: The script's flags for reading a file, such as `label_column`.
        """
        task, reader = self._task, self._reader(options, eval_file=expanded(data))
        if not (examples := task.examples(reader.read("eval", task), "eval")):
            raise InputError("the data holds no examples.")
        check_known(task.tokenizer, examples, task.text_fields)
        return task.metrics(examples, self._outputs(examples)) | {
            "global_step": self._runner.stored.step or 0
        }

    def _reader(self, options: Mapping[str, Any], **source: Any) -> FineTuningConfig:
        config = entry_of(self._task).config
        if stray := options.keys() - config.read_options:
            raise InputError(
                f"`{min(stray)}` doesn't say how this model's files are read. Leave it out; those that do are "
                f"`{'`, `'.join(sorted(config.read_options))}`."
            )
        if isinstance(labels := options.get("labels"), str):
            source["labels"] = labels.split(",")
        return config(**{**options, **source})

    @property
    def _task(self) -> FineTuningTask:
        if not (task := self._runner.task):
            raise InputError(
                f"{self._runner.stored.path} has no fine-tuned head to predict with. Fine-tune it first."
            )
        return task

    def _predictions(self, examples: Any) -> list[Any]:
        return list(self._task.predictions(examples, self._outputs(examples)))

    def _outputs(self, examples: Any) -> Arrays:
        outputs = self._runner.run(self._runner.predictor(self._task), model_inputs(self._task, examples))
        return join([{name: values[None] for name, values in each.items()} for each in outputs])

    def embed(
        self,
        texts: Texts,
        *,
        layer: int = EmbedConfig.layer,
        pooling: str | None = EmbedConfig.pooling,
        pieces: bool = EmbedConfig.pieces,
        normalize: bool | None = EmbedConfig.normalize,
    ) -> Embedding | list[Embedding]:
        """Returns a vector for each text. One longer than `max_seq_length` is read through the memory.

        Args:
            texts: A string, or a list of strings and pairs of strings.
            layer: Whose hidden states to take. 0 is the embedding table, and -1 the last layer.
            pooling: "mean" or "max" over the tokens' vectors, or that of "cls" or of the "first" token. None takes
                what a model of sentence-transformers says, and otherwise the mean.
            pieces: Whether to return each token's vector too.
            normalize: Whether to give a text's vector the length 1. None does so if sentence-transformers would.

        Returns:
            For each text, its `vector` [D]. With `pieces`, also its tokens as `pieces`, their `segments`,
            their character `offsets` and their `vectors` [T, D]. `np.asarray` turns the list into [texts, D].
        """
        return _apply(Embedder(self._runner, EmbedConfig(**fields_in(EmbedConfig, locals()))), texts)

    def score(
        self,
        texts: str | Iterable[str],
        *,
        order: str = ScoreConfig.order,
        num_orders: int = ScoreConfig.num_orders,
        seed: int = ScoreConfig.seed,
        context: str = "",
    ) -> Score | list[Score]:
        """Returns each text's log-probability under the permutation language model.

        Args:
            texts: A string, or a list of strings.
            order: The factorization order: "forward", "backward", or "random" for the mean over several.
            num_orders: How many random orders.
            seed: Decides the random orders.
            context: Text in front of each text, which is seen but not scored.

        Returns:
            For each text, its `log_prob` in nats, its `perplexity` per token (None if it is empty), its
            tokens as `pieces`, and their `piece_log_probs`.
        """
        config = ScoreConfig(order=order, num_orders=num_orders, seed=seed)
        return _apply(Scorer(self._runner, config, context), texts)

    def fill(
        self,
        texts: str | Iterable[str],
        *,
        top_k: int = FillConfig.top_k,
        beam_size: int = FillConfig.beam_size,
        context: str = "",
    ) -> list[Candidate] | list[list[Candidate]]:
        """Returns the likeliest ways to fill each text's mask tokens, found by beam search.

        Args:
            texts: A string, or a list of strings, with a <mask> for each missing token.
            top_k: How many candidates to return for each text.
            beam_size: How many candidates to keep from one mask token to the next; at least `top_k` are.
            context: Text in front of each text.

        Returns:
            For each text, its candidates, the best first. Each has `fills`, one for each mask token, their
            joint `probability`, their spelling in the vocabulary (`pieces`), and the filled `text`.
        """
        return _apply(Filler(self._runner, FillConfig(top_k=top_k, beam_size=beam_size), context), texts)

    def generate(
        self,
        texts: str | Iterable[str],
        *,
        max_new_tokens: int = GenerateConfig.max_new_tokens,
        temperature: float = GenerateConfig.temperature,
        top_k: int = GenerateConfig.top_k,
        top_p: float = GenerateConfig.top_p,
        repetition_penalty: float = GenerateConfig.repetition_penalty,
        num_return_sequences: int = GenerateConfig.num_return_sequences,
        seed: int = GenerateConfig.seed,
        context: str = "",
    ) -> list[Continuation] | list[list[Continuation]]:
        """Continues each text from left to right. The settings are the flags of `xlnet generate`.

        Returns:
            For each text, a list of `num_return_sequences` continuations. Each has the new `text`, its `log_prob`
            under the model, and its tokens as `pieces`.
        """
        config = GenerateConfig(**fields_in(GenerateConfig, locals()))
        return _apply(Generator(self._runner, config, context), texts)

    def attention(self, texts: Texts) -> AttentionMaps | list[AttentionMaps]:
        """Returns each text's attention probabilities, and the three terms of the attention scores.

        Args:
            texts: A string, or a list of strings and pairs of strings, of at most 256 tokens each.

        Returns:
            For each text, its tokens as `pieces`, and `probabilities`, `content`, `position` and `segment`,
            each [layers, heads, queries, keys].
        """
        examples = [attention_maps.prepare(self._runner, text) for text in _texts(texts)]
        return _like(texts, [attention_maps.attention_maps(self._runner, each) for each in examples])

    def export(
        self,
        folder: str | os.PathLike[str],
        *,
        raw_text: bool = True,
        encoder: bool = False,
        format: str = "saved_model",
        quantize: str | None = None,
    ) -> None:
        """Writes the fine-tuned model or, if there is none or `encoder` is set, the encoder, as `xlnet export` does."""
        runner = self._runner.with_weights()
        from xlnet.inference import exporting

        config = ExportConfig(raw_text=raw_text, format=format, quantize=quantize)
        exporting.export(runner, None if encoder else runner.task, expanded(folder), config)

    def warm_up(self, inputs: Any, method: str = "predict") -> None:
        """Calls `predict`, or another method, and has XLA compile the shapes that these inputs make.

        That takes seconds a shape, and makes later calls of those shapes faster. On TensorFlow no other call compiles
        anything, and on JAX the first of each shape does. A shape is a batch size and a length, rounded up by at most
        a quarter. An ONNX export is merely loaded.
        """
        check_choice("method", method, ("predict", "embed", "score", "fill"))
        with self._runner.compiling():
            getattr(self, method)(inputs)


def load(
    model: str | os.PathLike[str],
    *,
    batch_size: int = InferenceConfig.batch_size,
    max_seq_length: int | None = None,
    mem_len: int = InferenceConfig.mem_len,
    precision: str = InferenceConfig.precision,
    head: str | None = None,
    parse_symbols: bool | None = None,
    task: FineTuningTask | type[FineTuningTask] | None = None,
) -> TrainedModel:
    """Opens a model folder, a `model_dir`, a 2019 checkpoint, a Hugging Face folder or hub name, or an ONNX export.

        model = xlnet.load("my_classifier")
        model.predict("A fine film.").label

    Args:
        model: The path or name.
        batch_size: The most texts that are run at once.
        max_seq_length: The most tokens that are read at once. None takes the head's own, or else 512.
        mem_len: Tokens of memory for embedding a text that is longer than that.
        precision: The type of activations, as for the flag of this name.
        head: Which of several fine-tuned heads to take, such as "sst-2".
        parse_symbols: Whether <sep> and the like in a text are special symbols, as in transformers, or mere text.
        task: A task, or the class of one of your own. By default, the one that the model describes.

    Returns:
        The model as it is now, whatever later becomes of its folder.
    """
    if isinstance(task, str):
        raise InputError(f"`task={task!r}`: a model knows a built-in task. Leave it out.")
    settings = InferenceConfig(**fields_in(InferenceConfig, locals()))
    setup = ModelOverrides(parse_symbols=parse_symbols).setup(stored := read_model(model))
    if not stored.is_onnx:
        engines.connect_one()
    return TrainedModel(open_runner(setup, settings))


def open_runner(setup: ModelSetup, settings: InferenceConfig) -> Runner:
    """Returns the runner for a stored model, and loads Keras only if that needs it."""
    if setup.start and setup.start.is_onnx:
        return OnnxRunner(setup, settings)
    engines.load()
    from xlnet.inference.keras_runner import KerasRunner

    return KerasRunner(setup, settings)


def _results_of(stored: StoredModel) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Returns what a run has reported beside a model. A damaged report is no reason to refuse the model."""
    folder, metrics, history = os.path.dirname(stored.path), dict[str, Any](), []
    with contextlib.suppress(InputError, TypeError, KeyError):
        results = json_files.read(os.path.join(folder, RESULTS_FILE))
        metrics = results if results["global_step"] == stored.step else {}
    with contextlib.suppress(ValueError):
        for line in files.read_bytes(os.path.join(folder, METRICS_FILE)).splitlines():
            history.append(json.loads(line))
    return metrics, history


def _texts(inputs: Any) -> list[Text]:
    return [Text(place, *parts) for place, parts in placed_texts(inputs)]


def _like(inputs: Any, results: list[Any]) -> Any:
    return results[0] if is_one(inputs) else results


def _apply(worker: Embedder | Scorer | Filler | Generator, texts: Any) -> Any:
    given = _texts(texts)
    inputs: list[Any] = [worker.prepare(text) for text in given]
    if isinstance(worker, Embedder):
        check_known(worker.runner.tokenizer, given, ("first", "second"))
    return _like(texts, list(worker(inputs)))
