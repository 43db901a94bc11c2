"""Sample batches as Parquet files of plain Arrow types."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from ..spaces.definitions import Spaces
from ..store.entries import FORMAT, Record
from .sample_batch import SampleBatch

_KEY = b"tqcflow"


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
    columns = {name: _to_arrow(name, values) for name, values in batch.items()}
    for name, (texts, indices) in (labels or {}).items():
        columns[name] = pa.array(texts, pa.string()).take(indices)
    table = pa.table(columns, metadata={_KEY: metadata.model_dump_json()})
    texts = [field.name for field in table.schema if pa.types.is_string(field.type)]
    options: Any = {"compression": "zstd", "use_dictionary": texts}
    if labels:
        options |= {"compression": "lz4", "write_statistics": False, "write_batch_size": 16384}
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, **options)
    return sink.getvalue().to_pybytes()


def from_parquet(
    data: bytes, columns: Sequence[str] | None = None
) -> tuple[SampleBatch, BatchMetadata]:
    """The file's rows, in all its columns or in those named that it has."""
    file = pq.ParquetFile(pa.BufferReader(data))
    schema = file.schema_arrow
    names = [name for name in columns or schema.names if name in schema.names]
    table = file.read(names, use_threads=False)
    batch = SampleBatch({name: _to_numpy(table[name].combine_chunks()) for name in names})
    return batch, BatchMetadata.model_validate_json(schema.metadata[_KEY])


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
