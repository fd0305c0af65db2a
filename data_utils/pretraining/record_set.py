"""A set of pretraining records, native or the release's, and how its examples are decoded."""

from __future__ import annotations

import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator

import numpy as np

from xlnet import files
from xlnet.arrays import Arrays
from xlnet.data_utils.io.dataset_options import as_written
from xlnet.data_utils.pretraining import release_records
from xlnet.data_utils.pretraining.manifest import RecordSettings, Shard
from xlnet.data_utils.pretraining.records import NO_TARGET, parse_records
from xlnet.data_utils.tokenizer import Tokenizer
from xlnet.lazy_tensorflow import tf

_DECODE_BATCH_SIZE = 256


@dataclasses.dataclass(frozen=True)
class RecordSet:
    """Pretraining records that can be read together. `pretraining.read` makes one."""

    settings: RecordSettings  # as in effect
    stored_settings: RecordSettings
    shards: tuple[Shard, ...] = dataclasses.field(repr=False)  # each named by its full path
    tokenizer: Tokenizer | None
    is_release: bool
    resample: bool | None  # None draws anew from the second pass on
    redraw_order: bool
    splits: frozenset[str] = frozenset()

    @property
    def directions(self) -> tuple[bool, ...]:
        """The values of `is_reversed` that are read."""
        return (False, True) if self.settings.bi_data else (False,)

    @functools.cached_property
    def example_count(self) -> int:
        directions = self.directions
        return sum(
            span.count for shard in self.shards for span in shard.spans if span.is_reversed in directions
        )

    @functools.cached_property
    def fingerprint(self) -> str:
        """A hash that identifies these records, wherever they lie. Checkpoints store it."""
        digest = hashlib.sha256(
            json.dumps([vars(self.stored_settings), self.directions], sort_keys=True).encode()
        )
        for shard in self.shards:
            spans = [(span.offset, span.count, span.is_reversed) for span in shard.spans]
            digest.update(json.dumps([shard.size, spans]).encode())
        return digest.hexdigest()

    def decode(
        self,
        serialized: tf.Tensor,
        seeds: tf.Tensor,
        is_reversed: tf.Tensor,
        is_later_pass: tf.Tensor | None = None,
    ) -> dict[str, tf.Tensor]:
        """Parses [B] records, and draws new targets or orders from seeds [B, 2] where those are wanted."""
        from xlnet.data_utils.pretraining.sampler import sample_order, sample_targets_and_order

        parse = release_records.parse_release_records if self.is_release else parse_records
        batch = parse(serialized, self.stored_settings)
        batch["is_next"] = tf.reshape(batch["is_next"], [-1])

        def new() -> tuple[tf.Tensor, tf.Tensor]:
            assert self.tokenizer
            word_starts, sampler = self.tokenizer.word_starts, self.settings.sampler
            return sample_targets_and_order(batch["token_ids"], word_starts, sampler, seeds, is_reversed)

        def stored() -> tuple[tf.Tensor, tf.Tensor]:
            if self.redraw_order:
                return batch["targets"], sample_order(self.settings.seq_len, self.settings.sampler, seeds)
            return batch["targets"], batch["order"]

        if self.resample is None and self.tokenizer and is_later_pass is not None:
            batch["targets"], batch["order"] = tf.cond(is_later_pass, new, stored)
        else:
            batch["targets"], batch["order"] = new() if self.resample else stored()
        return batch

    def examples(self) -> Iterator[Arrays]:
        """Yields each example in stored order, with `is_reversed` added, and its targets without padding."""
        for number, shard in enumerate(self.shards):
            for batch in self._batches(shard, seed=number):
                for values in zip(*batch.values(), strict=True):
                    example = dict(zip(batch, values, strict=True))
                    if example["is_reversed"] in self.directions:
                        yield example | {"targets": example["targets"][example["targets"] != NO_TARGET]}

    def _batches(self, shard: Shard, seed: int) -> Iterator[Arrays]:
        of_spans, counts = [span.is_reversed for span in shard.spans], [span.count for span in shard.spans]
        directions = np.tile(of_spans, counts[0]) if self.is_release else np.repeat(of_spans, counts)
        records = iter(
            as_written(tf.data.TFRecordDataset(shard.name).take(shard.count).batch(_DECODE_BATCH_SIZE))
        )
        for start in range(0, shard.count, _DECODE_BATCH_SIZE):
            is_reversed = directions[start : start + _DECODE_BATCH_SIZE]
            seeds = tf.constant([(seed, start + index) for index in range(len(is_reversed))], tf.int64)
            with files.reading_records(
                shard.name,
                f"is cut short or corrupt, at or after record {start:,}. Copy or prepare it again.",
            ):
                serialized = tf.ensure_shape(records.get_next(), is_reversed.shape)
                batch = self.decode(serialized, seeds, tf.constant(is_reversed))
            yield {name: values.numpy() for name, values in batch.items()} | {"is_reversed": is_reversed}
