"""Arrow's views, encodings and batches, which few of its own functions accept."""

import sys
from typing import Any

import pandas as pd


def plain_arrow(data: Any) -> Any:
    """Give an Arrow table, batch or array, or Arrow columns in pandas, the plainest types.

    A batch becomes a table. Text may stay dictionary-encoded, which saves memory.
    """
    if (pa := sys.modules.get("pyarrow")) is None:
        return data
    if isinstance(data, pa.Table | pa.RecordBatch):
        return pa.table(list(map(plain_arrow, data.columns)), names=data.schema.names)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        if pa.types.is_run_end_encoded(data.type):
            import pyarrow.compute

            data = pyarrow.compute.run_end_decode(data)
        return data.cast(_plain_type(pa, data.type))

    def needs_cast(dtype: Any) -> bool:
        kind = dtype.pyarrow_dtype if isinstance(dtype, pd.ArrowDtype) else None
        return kind is not None and _plain_type(pa, kind) != kind

    if isinstance(data, pd.Series) and needs_cast(data.dtype):
        values = pd.arrays.ArrowExtensionArray(plain_arrow(pa.array(data)))
        return pd.Series(values, data.index, name=data.name)
    if isinstance(data, pd.DataFrame) and any(map(needs_cast, data.dtypes)):
        return pd.concat([plain_arrow(column) for _, column in data.items()], axis=1)
    return data


def _plain_type(pa: Any, kind: Any) -> Any:
    if pa.types.is_dictionary(kind) or pa.types.is_run_end_encoded(kind):
        values = _plain_type(pa, kind.value_type)
        is_text = pa.types.is_string(values) or pa.types.is_large_string(values)
        stays = is_text and pa.types.is_dictionary(kind)
        return pa.dictionary(kind.index_type, values, kind.ordered) if stays else values
    return pa.large_string() if str(kind) == "string_view" else kind
