"""Arrow's string views, which few of its own functions accept."""

import sys
from typing import Any

import pandas as pd


def without_views(data: Any) -> Any:
    """Turn the string views in an Arrow table, or a pandas frame or series, into plain strings."""
    if (pa := sys.modules.get("pyarrow")) is None:
        return data

    def plain(kind: Any) -> Any:
        if pa.types.is_dictionary(kind):
            return pa.dictionary(kind.index_type, plain(kind.value_type), kind.ordered)
        return pa.large_string() if str(kind) == "string_view" else kind

    def is_view(dtype: Any) -> bool:
        return (
            isinstance(dtype, pd.ArrowDtype) and plain(dtype.pyarrow_dtype) != dtype.pyarrow_dtype
        )

    if isinstance(data, pa.Table | pa.RecordBatch):
        return data.cast(pa.schema([field.with_type(plain(field.type)) for field in data.schema]))
    if isinstance(data, pd.Series) and is_view(data.dtype):
        values = pa.array(data).cast(plain(data.dtype.pyarrow_dtype))
        return pd.Series(pd.arrays.ArrowExtensionArray(values), data.index, name=data.name)
    if isinstance(data, pd.DataFrame) and any(map(is_view, data.dtypes)):
        return pd.concat([without_views(column) for _, column in data.items()], axis=1)
    return data
