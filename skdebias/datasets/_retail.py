"""Read the Online Retail invoices."""

from os import PathLike
from pathlib import Path
from zlib import error as ZlibError

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._data.checks import refuse_rows

_LINES = ["InvoiceNo", "StockCode", "Quantity", "InvoiceDate", "CustomerID"]
_NO_CUSTOMER = "", "NA"


def load_online_retail(path: str | PathLike[str]) -> Bunch:
    """Load a year of one shop's invoice lines, with their times.

    From Chen, Sain and Guo, Journal of Database Marketing 19(3), 2012; download "Online Retail"
    from the UCI Machine Learning Repository, and save it as CSV with times such as
    2010-12-01 08:26.

    Parameters
    ----------
    path : path
        The CSV file, perhaps compressed, or the folder that holds it as ``invoices.csv.gz`` or
        ``invoices.csv``. It needs the columns InvoiceNo, StockCode, Quantity, InvoiceDate and
        CustomerID.

    Returns
    -------
    Bunch
        ``X`` is a frame of ``user``, ``item`` and ``time`` for each purchase by a known customer,
        and ``y`` the quantities. ``lines`` has every line, returns and anonymous orders too, with
        ``invoice`` and ``quantity`` as further columns. ``item_names`` is a series of names by
        item, or None if no ``products.csv`` with StockCode and Description is beside the file.
    """
    file = Path(path)
    if file.is_dir():
        file /= "invoices.csv" if (file / "invoices.csv").exists() else "invoices.csv.gz"
    table = _columns(file, _LINES)
    for name in "InvoiceNo", "StockCode":
        refuse_rows((table[name] == "").to_numpy(), f"Column {name!r} of {file}", "no value")
    anonymous = table["CustomerID"].isin(_NO_CUSTOMER)
    customers = _integers(table["CustomerID"].mask(anonymous, "0"), file)
    lines = pd.DataFrame(
        {
            "invoice": table["InvoiceNo"],
            "user": pd.Series(customers, dtype="Int64").mask(anonymous),
            "item": table["StockCode"],
            "time": _times(table["InvoiceDate"], file),
            "quantity": _integers(table["Quantity"], file),
        }
    )
    bought = lines[~anonymous & (lines["quantity"] > 0)].reset_index(drop=True)
    names = None
    if (file := file.with_name("products.csv")).exists():
        products = _columns(file, ["StockCode", "Description"]).drop_duplicates("StockCode")
        names = products.set_axis(["item", "name"], axis=1).set_index("item")["name"]
    X, y = bought[["user", "item", "time"]].astype({"user": np.int64}), bought["quantity"]
    return Bunch(X=X, y=y.to_numpy(np.float64), lines=lines, item_names=names)


def _columns(file: Path, names: list[str]) -> pd.DataFrame:
    """Read the named columns of a CSV file as stripped text, without its empty rows."""
    try:
        table = pd.read_csv(file, header=None, dtype=str, keep_default_na=False)
    except FileNotFoundError:
        raise
    except (ValueError, OSError, EOFError, ZlibError) as error:
        cause = "UTF-8 text" if isinstance(error, UnicodeError) else "a whole table with commas"
        raise ValueError(
            f"{file} is not {cause}. Save it as CSV UTF-8, separated by commas: {error}"
        ) from error
    header = table.iloc[0].str.strip().str.lower().tolist()
    if not {name.lower() for name in names} <= set(header):
        raise ValueError(f"{file} must start with the comma-separated names {names}, not {header}.")
    table = table.iloc[1:, [header.index(name.lower()) for name in names]].set_axis(names, axis=1)
    table = table.fillna("").apply(lambda column: column.str.strip())
    table = table[(table != "").any(axis=1)].reset_index(drop=True)
    if table.empty:
        raise ValueError(f"{file} has no rows.")
    return table


def _integers(column: pd.Series, file: Path) -> np.ndarray:
    text = column.str.removesuffix(".0")
    bad = ~text.str.fullmatch(r"-?[0-9]{1,18}").to_numpy(bool)
    refuse_rows(bad, f"Column {column.name!r} of {file}", "no plain whole number", column)
    return text.to_numpy(str).astype(np.int64)


def _times(column: pd.Series, file: Path) -> pd.Series:
    """Read ISO times only: 01/02/2011 may be either of two days."""
    times = pd.to_datetime(column, format="ISO8601", errors="coerce", utc=True).dt.tz_localize(None)
    problem = "no time of the form 2010-12-01 08:26"
    refuse_rows(times.isna().to_numpy(), f"Column {column.name!r} of {file}", problem, column)
    return times
