"""Batches of pretraining examples, in which each batch slot reads on through its text from step to step.

In each epoch the record spans of a direction are shuffled and concatenated into a stream. The batch slots of
that direction read equal parts of it. So what a slot reads at step n is a function of (seed, n, slot):
a resume replays nothing, and a host opens only the files that its own slots read.
"""

import dataclasses
import logging
import os
import resource
from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import tensorflow as tf

from xlnet.data_utils.io.dataset_options import as_written
from xlnet.data_utils.pretraining.record_set import RecordSet
from xlnet.data_utils.pretraining.records import NO_TARGET
from xlnet.errors import SHARD_COMPLAINT, InputError
from xlnet.lazy_tensorflow import BLOCK_SIZE_VARIABLE

logger = logging.getLogger(__name__)

Dataset: TypeAlias = tf.data.Dataset

READ_BUFFER_BYTES = 1 << 17  # for each slot
PREFETCHED_BATCHES = 2
SPARE_FILES = 512  # for everything else that the process has open
_NEVER = 2**62
_SAMPLE_SLOTS, _SAMPLE_STEPS_AT_ONCE = 64, 64


@tf.autograph.experimental.do_not_convert  # nothing here needs it, and it slows tracing
def training_batches(
    records: RecordSet, *, batch_size: int, slots: range, start_step: int, seed: int
) -> Dataset:
    """Returns endless batches from `start_step` on, holding this host's `slots` of the global batch.

    token_ids, segment_ids and order are [B, T], targets [B, P] padded with -1, is_next and follows_last_step [B].
    `follows_last_step` says that the example follows the slot's previous one, whose memory it may therefore see.
    With bi_data, the odd slots of the global batch read reversed text.
    """
    if records.shards[0].name.startswith("gs://") and BLOCK_SIZE_VARIABLE not in os.environ:
        logger.warning(
            "Each slot fetches 64 MB or more at a time. Set %s=4 before TensorFlow or Keras is imported.",
            BLOCK_SIZE_VARIABLE,
        )
    streams = _Streams(records, batch_size, slots)
    if streams.span_counts.min() < streams.slots_per_stream:
        logger.info(
            "The records have %d spans of text for a batch of %d, so slots share spans at different offsets.",
            *(streams.span_counts.sum(), batch_size),
        )

    def decode(step: tf.Tensor, read: _Records) -> dict[str, tf.Tensor]:
        draws = step * batch_size + np.array(slots, np.int64)
        return _decode(records, read, seed, draws, is_later_pass=step >= streams.epoch_steps.min())

    return _decoded(streams.read(start_step, seed).enumerate(start_step), decode)


@tf.autograph.experimental.do_not_convert
def evaluation_batches(records: RecordSet, *, batch_size: int, slots: range, seed: int = 0) -> Dataset:
    """Returns batches like `training_batches`, but with every example once, and as many for any `slots`.

    Slots that have run out hold padding examples, with `is_real` [B] False and no targets.
    """
    streams = _Streams(records, batch_size, slots)

    def decode(step: tf.Tensor, read: _Records) -> dict[str, tf.Tensor]:
        # Draws go by the example, so that any batch size is scored on the same targets and orders.
        batch = _decode(records, read, seed, draws=read.offset * 2 + tf.cast(read.is_reversed, tf.int64))
        is_real = step < streams.slot_lengths
        return batch | {
            "targets": tf.where(is_real[:, None], batch["targets"], NO_TARGET),
            "follows_last_step": batch["follows_last_step"] & is_real,
            "is_real": is_real,
        }

    return _decoded(streams.read(0, None).take(streams.epoch_steps.max()).enumerate(), decode)


@tf.autograph.experimental.do_not_convert
def sample_text(records: RecordSet, tokens: int) -> np.ndarray:
    """Returns [N, T] forward text from all over the records: about `tokens` tokens, or all that they have."""
    settings = dataclasses.replace(records.settings, bi_data=False)
    forward = dataclasses.replace(records, settings=settings, resample=False, redraw_order=False)
    # What follows the reused part comes again in the next example.
    length = max(settings.reuse_len, 2)
    slots = min(_SAMPLE_SLOTS, forward.example_count)
    steps = min(-(-tokens // (length * slots)), forward.example_count // slots)

    def decode(read: _Records) -> dict[str, tf.Tensor]:
        serialized = tf.reshape(read.serialized, [-1])
        return {"token_ids": forward.decode(serialized, None, None)["token_ids"][:, :length]}

    read = _Streams(forward, slots, range(slots)).read(0, seed=0).take(steps).batch(_SAMPLE_STEPS_AT_ONCE)
    return np.concatenate([batch["token_ids"] for batch in _decoded(read, decode).as_numpy_iterator()])


class _Records(NamedTuple):
    """One step's records, each field [B]."""

    serialized: tf.Tensor
    follows_last_step: tf.Tensor
    is_reversed: tf.Tensor
    offset: tf.Tensor  # in the stream


class _Streams:
    """The forward stream 0 and, with bi_data, the reversed stream 1, as this host's slots read them."""

    def __init__(self, records: RecordSet, batch_size: int, slots: range) -> None:
        stream_count = len(records.directions)
        if not slots or min(slots) < 0 or max(slots) >= batch_size:
            raise ValueError(f"{slots} is no part of a batch of {batch_size}")
        if batch_size % stream_count:
            raise InputError(
                f"The batch size is {batch_size}, but with `bi_data` half of each batch is reversed text. "
                "Use an even batch size, or `bi_data=False`."
            )
        _allow_open_files(len(slots))

        # The release interleaves a file's spans record by record, so each has a stride and a phase.
        spans = np.array(
            [
                (number, span.offset, span.count, span.is_reversed)
                + ((len(shard.spans), index) if records.is_release else (1, 0))
                for number, shard in enumerate(records.shards)
                for index, span in enumerate(shard.spans)
            ],
            np.int64,
        )
        counts, span_streams = spans[:, 2], spans[:, 3]
        self._shards = tf.constant(spans[:, 0])
        self._byte_offsets = tf.constant(spans[:, 1])
        self._counts = tf.constant(counts)
        self._span_streams = tf.constant(span_streams)
        self._strides = tf.constant(spans[:, 4])
        self._phases = tf.constant(spans[:, 5])
        self._paths = tf.constant([shard.name for shard in records.shards])
        self._shard_counts = tf.constant([shard.count for shard in records.shards], tf.int64)

        self.span_counts = np.bincount(span_streams)[:stream_count]
        self.slots_per_stream = batch_size // stream_count
        lengths = np.array([counts[span_streams == stream].sum() for stream in range(stream_count)])
        # A slot that is an example short reads one more, so that a stream's slots change epoch together.
        self.epoch_steps = -(-lengths // self.slots_per_stream)

        places, self._slot_streams = np.divmod(np.array(slots, np.int64), stream_count)
        self._slot_starts = places * lengths[self._slot_streams] // self.slots_per_stream
        slot_ends = (places + 1) * lengths[self._slot_streams] // self.slots_per_stream
        self.slot_lengths = slot_ends - self._slot_starts

    def read(self, start_step: int, seed: int | None) -> Dataset:
        """Returns endless _Records. Without a seed, the spans keep their stored order."""

        # The stream is a tensor, so that the slow tracing of this function is paid once for both.
        def read_stream(stream: tf.Tensor) -> Dataset:
            epoch_steps = tf.gather(self.epoch_steps, stream)

            def read_epoch(epoch: tf.Tensor) -> Dataset:
                spans = tf.where(tf.equal(self._span_streams, stream))[:, 0]
                if seed is not None:
                    key = tf.stack([tf.constant(seed, tf.int64), epoch * 2 + stream])
                    spans = tf.random.experimental.stateless_shuffle(spans, key, alg="philox")
                first_step = tf.maximum(start_step - epoch * epoch_steps, 0)
                return self._read_epoch(stream, spans, first_step, epoch_steps)

            return Dataset.range(start_step // epoch_steps, _NEVER).flat_map(read_epoch)

        streams, stream_indices = np.unique(self._slot_streams, return_inverse=True)
        indices_in_stream = np.arange(len(stream_indices)) // len(streams)  # slots take turns
        slot_indices = np.stack([stream_indices, indices_in_stream], axis=1)

        def in_slot_order(by_stream: _Records) -> _Records:
            return tf.nest.map_structure(lambda values: tf.gather_nd(values, slot_indices), by_stream)

        steps = Dataset.from_tensor_slices(streams).interleave(read_stream, cycle_length=len(streams))
        return steps.padded_batch(len(streams)).map(in_slot_order)

    def _read_epoch(
        self, stream: tf.Tensor, spans: tf.Tensor, first_step: tf.Tensor, epoch_steps: tf.Tensor
    ) -> Dataset:
        """Returns the _Records of one stream's slots, with the stream's `spans` in this order."""
        counts = tf.gather(self._counts, spans)
        ends = tf.cumsum(counts)
        starts = ends - counts
        slot_starts = tf.gather_nd(self._slot_starts, tf.where(tf.equal(self._slot_streams, stream)))

        def span_indices_at(offsets: tf.Tensor) -> tf.Tensor:
            return tf.searchsorted(ends, offsets, side="right", out_type=tf.int64)

        def read_slot(slot_start: tf.Tensor) -> Dataset:
            begin, end = slot_start + first_step, slot_start + epoch_steps
            first, last = tf.unstack(span_indices_at(tf.stack([begin, end - 1])), num=2)

            def read_span(index: tf.Tensor) -> Dataset:
                span_start = tf.gather(starts, index)
                start, stop = tf.maximum(begin, span_start), tf.minimum(end, tf.gather(ends, index))
                return self._read_span(tf.gather(spans, index), start - span_start, stop - span_start)

            return Dataset.range(first, last + 1).flat_map(read_span)

        def checked(step: tf.Tensor, read: tuple[tf.Tensor, tf.Tensor]) -> _Records:
            numbers, serialized = read
            offsets = step + slot_starts
            indices = span_indices_at(offsets)
            is_intact = tf.equal(numbers, offsets - tf.gather(starts, indices))
            first_damaged = tf.gather(indices, tf.argmin(tf.cast(is_intact, tf.int32)))
            shard = tf.gather(self._shards, tf.gather(spans, first_damaged))
            count = tf.as_string(tf.gather(self._shard_counts, shard))
            complaint = tf.gather(self._paths, shard) + SHARD_COMPLAINT + count
            with tf.control_dependencies([tf.Assert(tf.reduce_all(is_intact), [complaint])]):
                is_reversed = tf.fill(tf.shape(offsets), stream > 0)
                return _Records(tf.identity(serialized), (numbers > 0) & (step > 0), is_reversed, offsets)

        slot_count = tf.size(slot_starts, tf.int64)
        by_step = Dataset.from_tensor_slices(slot_starts).interleave(read_slot, cycle_length=slot_count)
        return by_step.batch(slot_count).enumerate(first_step).map(checked)

    def _read_span(self, span: tf.Tensor, start: tf.Tensor, stop: tf.Tensor) -> Dataset:
        """Returns a span's records from `start` to `stop`, with their numbers. Any that can't be read get -1.

        TensorFlow's errors don't name the file, and a file cut short may give none. So damage is passed on
        as a wrong number, which keeps the slots in step until the caller names the shard. The cause is then
        found by reading that shard again, outside the pipeline.
        """
        from_offset = tf.raw_ops.TFRecordDatasetV2(
            filenames=tf.gather(self._paths, tf.gather(self._shards, span)),
            compression_type="",
            buffer_size=READ_BUFFER_BYTES,
            byte_offsets=tf.gather(self._byte_offsets, span),
        )
        records = tf.data.experimental.from_variant(from_offset, tf.TensorSpec([], tf.string))
        records = records.shard(tf.gather(self._strides, span), tf.gather(self._phases, span)).skip(start)
        numbered = Dataset.zip(Dataset.range(start, stop), records).ignore_errors(log_warning=True)
        unreadable = Dataset.from_tensors((np.int64(-1), "")).repeat()
        return numbered.concatenate(unreadable).take(stop - start)


def _allow_open_files(slot_count: int) -> None:
    """Raises the limit on open files, usually 1,024, if needed: each slot keeps a shard open."""
    needed = slot_count + SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY or soft >= needed:
        return
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
    except (ValueError, OSError):
        raise InputError(
            f"This host reads {slot_count:,} examples of a batch, each from an open file, but may open "
            f"only {soft:,} files. Raise `ulimit -n` to {needed:,}, or use a smaller batch."
        ) from None


def _decode(
    records: RecordSet, read: _Records, seed: int, draws: tf.Tensor, is_later_pass: tf.Tensor | None = None
) -> dict[str, tf.Tensor]:
    seeds = tf.stack([tf.zeros_like(draws) + seed, draws], axis=1)
    batch = records.decode(read.serialized, seeds, read.is_reversed, is_later_pass) | {
        "follows_last_step": read.follows_last_step
    }
    return {
        name: tf.ensure_shape(values, [*draws.shape, *values.shape[1:]]) for name, values in batch.items()
    }


def _decoded(steps: Dataset, decode: Callable[..., dict[str, tf.Tensor]]) -> Dataset:
    return as_written(steps.map(decode, num_parallel_calls=PREFETCHED_BATCHES).prefetch(PREFETCHED_BATCHES))
