"""Parquet, in which a column has one type."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
from pyarrow import parquet

from lookwhere.core.chunks import chunks
from lookwhere.data.cells import plain, text
from lookwhere.survey.formats.patch import Columns, Contents, Patch, with_edits

BATCH = 4096  # rows


def patch_parquet(source: Path | None, draft: Path, patch: Patch) -> None:
    """A column that cannot hold its new values gets a wider type, and the writing starts again."""
    old = parquet.read_schema(source) if source else pa.schema([])
    fields = [*old, *(pa.field(heading, pa.null()) for heading in patch.new_headings)]
    schema = pa.schema(fields, old.metadata)
    while wider := _write(source, draft, patch, schema):
        schema = wider


def _write(source: Path | None, draft: Path, patch: Patch, schema: Any) -> Any:
    """None once it is written, or else a wider schema."""
    with parquet.ParquetWriter(draft, schema) as writer:
        for batch, changes in _batches(source, patch):
            arrays = _patched(batch, changes, schema)
            if [array.type for array in arrays] != schema.types:
                # Without pandas' notes, which would name the old types.
                return pa.table(arrays, schema.names).schema
            writer.write_table(pa.table(arrays, schema=schema))
    return None


def _batches(source: Path | None, patch: Patch) -> Iterator[tuple[Any, list[Contents]]]:
    """Old rows, or None for new ones, and what changes in each."""
    if source:
        with parquet.ParquetFile(source) as file:
            changes = with_edits(range(file.metadata.num_rows), patch.edits())
            for batch in file.iter_batches(BATCH):
                yield batch, [next(changes)[1] for _ in range(len(batch))]
    for added in chunks(patch.additions(), BATCH):
        yield None, added


def _patched(batch: Any, changes: list[Contents], schema: Any) -> list[Any]:
    columns = Columns(schema.names)
    arrays = list(batch.columns) if batch else []
    arrays += [pa.nulls(len(changes), kind) for kind in schema.types[len(arrays) :]]
    values = {
        place: a.to_pylist() for place, a in enumerate(arrays) if a.type != schema[place].type
    }
    for row, contents in enumerate(changes):
        for heading, content in contents.items():
            if (place := columns.place(heading)) not in values:
                values[place] = arrays[place].to_pylist()
            values[place][row] = content.value
    for place, column in values.items():
        arrays[place] = _array(column, schema[place].type)
    return arrays


def _array(values: list[Any], kind: Any) -> Any:
    """Of that type if it can be, and otherwise of floats or of text."""
    if pa.types.is_integer(kind) and any(isinstance(value, float) for value in values):
        kind = pa.float64()  # pyarrow would cut off the fractions
    if pa.types.is_boolean(kind):  # a person's column of ticks, in which a new row is empty
        values = [None if value == "" else value for value in values]
    try:
        return pa.array(values, None if pa.types.is_null(kind) else kind)
    except pa.ArrowException, OverflowError:
        texts = [None if value is None else text(plain(value)) for value in values]
        return pa.array(texts, pa.string())
