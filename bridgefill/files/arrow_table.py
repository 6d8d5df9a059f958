"""A Parquet file or a DataFrame: typed columns, whose schema and metadata are kept."""

from __future__ import annotations

import io

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from bridgefill.errors import InputError
from bridgefill.files.layout import unit_in_name
from bridgefill.files.limits import within_limit
from bridgefill.files.numbers import Parsed, finite, flags, parse_numbers
from bridgefill.files.options import ReadOptions
from bridgefill.files.table import Changes, Table, tell_apart
from bridgefill.record import Array, Floats, Ints


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind)


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def _without_views(kind: pa.DataType) -> pa.DataType:
    """Most of Arrow's functions do not take the view types that Polars and DuckDB write."""
    return {pa.string_view(): pa.large_string(), pa.binary_view(): pa.large_binary()}.get(
        kind, kind
    )


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    return table if table.schema.equals(schema) else table.cast(schema)


def _within_limits(rows: int, columns: int) -> None:
    for what, count in (("rows", rows), ("columns", columns), ("cells", rows * columns)):
        within_limit(what, count)


class ArrowTable(Table):
    def __init__(self, table: pa.Table, options: ReadOptions) -> None:
        _within_limits(*table.shape)
        self.schema, self.options, self.rows = table.schema, options, table.num_rows
        plain = [field.with_type(_without_views(field.type)) for field in table.schema]
        self.table = _cast(table, pa.schema(plain, table.schema.metadata))
        self.names = tell_apart(table.column_names)
        self.units = [unit_in_name(name) for name in self.names]
        self.facts = {"format": "parquet"}

    @classmethod
    def from_parquet(cls, raw: bytes, options: ReadOptions) -> ArrowTable:
        import pyarrow.parquet as pq

        try:
            source = pq.ParquetFile(pa.BufferReader(raw))
            _within_limits(source.metadata.num_rows, source.metadata.num_columns)
            table = source.read()
            table.validate(full=True)
            return cls(table, options)
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise InputError(f"damaged Parquet file: {error}") from error

    @classmethod
    def from_frame(cls, frame: pd.DataFrame, options: ReadOptions) -> ArrowTable:
        try:
            keep_index = True if frame.index.name is not None else None
            return cls(pa.Table.from_pandas(frame, preserve_index=keep_index), options)
        except (pa.ArrowException, ValueError, TypeError) as error:
            raise InputError(f"cannot use this DataFrame: {error}") from error

    def column(self, index: int, rows: Ints | None = None) -> pa.Array:
        column = self.table.column(index)
        column = (column if rows is None else column.take(rows)).combine_chunks()
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        return column.cast(pa.large_string()).fill_null("") if is_text(column.type) else column

    def numbers(self, index: int) -> Parsed:
        column = self.column(index)
        if is_text(column.type):
            return parse_numbers(column, ".", self.options.missing)
        if not _is_number(column.type):
            return Parsed(np.full(self.rows, np.nan), flags(column.is_valid()))
        return Parsed(finite(column.cast(pa.float64(), safe=False)), np.zeros(self.rows, bool))

    def rounded(self, index: int, values: Floats, peers: Ints | None = None) -> Floats:
        kind = self.table.schema.field(index).type
        if not _is_number(kind):
            return values
        return _typed(values, kind).cast(pa.float64(), safe=False).to_numpy()

    def changed(self, changes: Changes) -> pa.Table:
        total = self.rows + len(changes.after)
        position = np.r_[2 * np.arange(self.rows), 2 * changes.after + 1]
        order = np.argsort(position, kind="stable")
        fields = [*self.table.schema, *(pa.field(*added) for added in changes.added_columns)]
        columns = []
        for index, field in enumerate(fields):
            old = index < self.table.num_columns
            pieces = (
                list(self.table.column(index).chunks) if old else [pa.nulls(self.rows, field.type)]
            )
            source = np.r_[np.arange(self.rows), np.full(total - self.rows, -1)]
            for column, rows, values, _ in changes.cells:
                if column == index:
                    source[rows] = sum(map(len, pieces)) + np.arange(len(rows))
                    pieces.append(_typed(values, field.type))
            taken = pa.array(source[order], mask=source[order] < 0)
            columns.append(pa.chunked_array(pieces, field.type).take(taken))
            fields[index] = field.with_nullable(field.nullable or columns[-1].null_count > 0)
        table = pa.Table.from_arrays(columns, schema=pa.schema(fields, self.schema.metadata))
        fields[: len(self.schema)] = map(pa.Field.with_type, fields, self.schema.types)
        return _cast(table, pa.schema(fields, self.schema.metadata))


def _typed(values: Array, kind: pa.DataType) -> pa.Array:
    """Values in a column's type. Times come as nanoseconds."""
    if pa.types.is_dictionary(kind):
        return _typed(values, kind.value_type).dictionary_encode().cast(kind)
    if pa.types.is_temporal(kind) and values.dtype.kind == "i":
        zone = getattr(kind, "tz", None)
        base = pa.duration("ns") if pa.types.is_duration(kind) else pa.timestamp("ns", zone)
        base = pa.time64("ns") if pa.types.is_time(kind) else base
        return pa.array(values, pa.int64()).view(base).cast(kind, safe=False)
    if values.dtype == object and not is_text(kind) and not isinstance(values[0], str):
        return pa.array(values, kind)
    if values.dtype.kind == "f" and pa.types.is_integer(kind):
        bounds = np.iinfo(kind.to_pandas_dtype())
        values = np.clip(values.round(), bounds.min, bounds.max)
    array = pa.array(values, from_pandas=True)
    if pa.types.is_decimal(kind):
        array = pc.round(array, kind.scale)
    return array.cast(kind, safe=False)


def parquet_bytes(table: pa.Table) -> bytes:
    import pyarrow.parquet as pq

    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def csv_bytes(table: pa.Table) -> bytes:
    frame = table.replace_schema_metadata().to_pandas(integer_object_nulls=True)
    return frame.to_csv(index=False, lineterminator="\n").encode()
