"""Sample batches as Parquet files of plain Arrow types."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..spaces.definitions import Image, Space, Spaces
from ..store.entries import FORMAT
from ..store.results import Record
from .frames import Frames, split_frames
from .sample_batch import SampleBatch

_KEY = b"tqcflow"
_QUICK: dict[str, Any] = {
    "compression": "lz4",
    "write_statistics": False,
    "write_batch_size": 16384,
    "store_schema": False,
}


class BatchMetadata(Record):
    format: int = FORMAT
    spaces: Spaces
    env_version: str | None
    gamma: float
    n_step: int


class Labels(NamedTuple):
    """A column of texts, as the distinct ones and each row's index among them."""

    texts: list[str]
    indices: np.ndarray


def to_parquet(
    batch: SampleBatch, metadata: BatchMetadata, labels: Mapping[str, Labels] | None = None
) -> bytes:
    """With `labels` the rows are many and cheap, so it only spends time where that pays."""
    space, pixels = metadata.spaces.observation, {}
    if space.images:
        batch, frames = split_frames(batch, space)
        pixels = _frame_columns(batch, frames, space)
    columns = {name: _to_arrow(name, values) for name, values in batch.items()} | pixels
    for name, (values, indices) in (labels or {}).items():
        columns[name] = pa.DictionaryArray.from_arrays(indices, pa.array(values, pa.string()))
    table = pa.table(columns)
    sink = pa.BufferOutputStream()
    described = {_KEY: metadata.model_dump_json()}
    texts: Any  # pyarrow takes a list of columns, though its signature suggests a bool
    if labels:
        texts = [*labels]
        # Without Arrow's own schema in the file, readers see the labels as plain text.
        with pq.ParquetWriter(sink, table.schema, use_dictionary=texts, **_QUICK) as writer:
            writer.write_table(table)
            writer.add_key_value_metadata(described)
    else:
        texts = [field.name for field in table.schema if pa.types.is_string(field.type)]
        table = table.replace_schema_metadata(described)
        pq.write_table(table, sink, compression="zstd", use_dictionary=texts)
    return sink.getvalue().to_pybytes()


def from_parquet(
    data: bytes, columns: Sequence[str] | None = None
) -> tuple[SampleBatch, BatchMetadata]:
    """The file's rows, in all its columns or in those named that it has.

    With images, the column `frames` gives every row the file's `Frames`.
    """
    file = pq.ParquetFile(pa.BufferReader(data))
    schema = file.schema_arrow
    names = [name for name in columns or schema.names if name in schema.names]
    metadata = BatchMetadata.model_validate_json(schema.metadata[_KEY])
    images = {f"frames_{n}": x for n, (_, x) in enumerate(metadata.spaces.observation.images)}
    names = [name for name in names if name not in images]
    table = file.read(names, use_threads=False)
    batch = SampleBatch({name: _to_numpy(table[name].combine_chunks()) for name in names})
    if images and "obs_frames" in batch:
        frames = Frames([_read_frames(file, name, image) for name, image in images.items()])
        batch["frames"] = np.full(batch.count, frames, object)
    return batch, metadata


def _frame_columns(batch: SampleBatch, frames: Frames, space: Space) -> dict[str, pa.Array]:
    """Each row has the pixels of the frames that it is the first to use."""
    columns, first = {}, 0
    for n, (pixels, (_, image)) in enumerate(zip(frames.by_image, space.images, strict=True)):
        own = slice(first, first + image.frame_count)
        first += image.frame_count
        highest = np.maximum(batch["obs_frames"][:, own], batch["new_obs_frames"][:, own]).max(1)
        ends = (np.maximum.accumulate(highest).astype(np.int64) + 1) * pixels.shape[1]
        columns[f"frames_{n}"] = pa.LargeListArray.from_arrays(np.append(0, ends), pixels.ravel())
    return columns


def _read_frames(file: pq.ParquetFile, name: str, image: Image) -> np.ndarray:
    """A few rows at a time, because the reader takes several bytes for each pixel."""
    parts = file.iter_batches(16, columns=[name], use_threads=False)
    pixels = np.concatenate([part[0].flatten().to_numpy() for part in parts])
    return pixels.reshape(-1, image.size // image.frame_count)


def _to_arrow(name: str, values: np.ndarray) -> pa.Array:
    if values.dtype == object:  # texts, with None or NaN where there is none
        return pa.array(values, pa.string(), from_pandas=True)
    if values.ndim == 1:
        return pa.array(values, from_pandas=name == "action_logp")  # null in imported rows
    flat = values.reshape(len(values), -1)
    offsets = np.arange(len(flat) + 1) * flat.shape[1]
    return pa.ListArray.from_arrays(pa.array(offsets, pa.int32()), pa.array(flat.ravel()))


def _to_numpy(column: pa.Array) -> np.ndarray:
    if isinstance(column, pa.ListArray):
        return column.flatten().to_numpy(zero_copy_only=False).reshape(len(column), -1)
    return column.to_numpy(zero_copy_only=False)
