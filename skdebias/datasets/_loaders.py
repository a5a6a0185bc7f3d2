"""Read public data sets from a folder that the user has downloaded."""

import csv
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Bunch

from .._data.checks import refuse_rows
from .._data.table import read_numbers
from ..preprocessing import pairs_from_matrix

_YAHOO = "ydata-ymusic-rating-study-v1_0-{}.txt"
_N_JOKES = 100


def load_coat(path: str | PathLike[str]) -> Bunch:
    """Load the Coat shopping ratings, which come with a randomised test set.

    From Schnabel et al., "Recommendations as Treatments", ICML 2016; download it at
    https://www.cs.cornell.edu/~schnabts/mnar/.

    Parameters
    ----------
    path : path
        The folder that holds ``train.ascii`` and ``test.ascii``.

    Returns
    -------
    Bunch
        ``X, y`` are the self-selected ratings and ``X_test, y_test`` those of randomly assigned
        coats: frames of ``user`` and ``item``, counted from 0, and stars. ``propensity`` is the
        authors' users × items estimate, and ``user_features`` and ``item_features`` are one-hot
        frames indexed by id; each is None if its files are absent.
    """
    folder = Path(path)
    train = _matrix(folder / "train.ascii", stars=True)
    test = _matrix(folder / "test.ascii", train.shape, stars=True)
    (X, y), (X_test, y_test) = pairs_from_matrix(train), pairs_from_matrix(test)
    data = Bunch(X=X, y=y, X_test=X_test, y_test=y_test, propensity=None)
    if (file := folder / "propensities.ascii").exists():
        data.propensity = _matrix(file, train.shape)
    for role, size in zip(["user", "item"], train.shape, strict=True):
        data[f"{role}_features"] = None
        if (file := folder / "user_item_features" / f"{role}_features.ascii").exists():
            names = _text(file.with_name(f"{role}_features_map.txt"), "\t")[0].tolist()
            table = pd.DataFrame(_matrix(file, (size, len(names))), columns=names)
            data[f"{role}_features"] = table.rename_axis(role)
    return data


def load_jester(path: str | PathLike[str]) -> Bunch:
    """Load Jester joke ratings in which everyone rated every joke, so that no taste is hidden.

    From Goldberg, Roeder, Gupta and Perkins, "Eigentaste", Information Retrieval 4(2), 2001; see
    https://eigentaste.berkeley.edu/dataset/.

    Parameters
    ----------
    path : path
        The file ``ratings.csv``, or the folder that holds it. It has a line per person, of 100
        comma-separated ratings from −10 to 10, and no header.

    Returns
    -------
    Bunch
        ``ratings`` is the people × jokes array, and ``relevance`` the same mapped linearly to
        [0.05, 1]. ``X`` is a frame of every ``user`` and ``item``, counted from 0, and ``y``
        holds their relevance.
    """
    file = Path(path) / "ratings.csv" if Path(path).is_dir() else Path(path)
    if (width := _text(file, ",").shape[1]) != _N_JOKES:
        raise ValueError(f"{file} has {width} columns; it needs {_N_JOKES}, separated by commas.")
    ratings = _matrix(file, separator=",")
    refuse_rows(abs(ratings).max(axis=1) > 10, str(file), "a rating outside -10 to 10")
    relevance = 0.05 + 0.95 * (ratings + 10) / 20
    X, y = pairs_from_matrix(relevance)
    return Bunch(X=X, y=y, ratings=ratings, relevance=relevance)


def load_lastfm(path: str | PathLike[str]) -> Bunch:
    """Load the HetRec 2011 Last.fm play counts.

    From Cantador, Brusilovsky and Kuflik, HetRec 2011, for non-commercial use; download
    ``hetrec2011-lastfm-2k`` at https://grouplens.org/datasets/hetrec-2011/.

    Parameters
    ----------
    path : path
        The file ``user_artists.dat``, or the folder that holds it.

    Returns
    -------
    Bunch
        ``X`` is a frame of ``user`` and ``item``, and ``y`` the plays. ``item_names`` is a series
        of artist names by id, or None if ``artists.dat`` is not beside the file.
    """
    file = Path(path) / "user_artists.dat" if Path(path).is_dir() else Path(path)
    X, y = _triples(_columns(file, ["userID", "artistID", "weight"]), file)
    names = None
    if (file := file.with_name("artists.dat")).exists():
        artists = _columns(file, ["id", "name"], csv.QUOTE_NONE)  # quotes are part of the names
        requoted = artists["name"].str.contains('""', regex=False).to_numpy(bool)
        refuse_rows(requoted, str(file), "quotes that a spreadsheet has doubled", artists["name"])
        index = pd.Index(_whole(artists["id"], file), name="item")
        names = pd.Series(artists["name"].to_numpy(), index, name="name")
    return Bunch(X=X, y=y, item_names=names)


def load_yahoo_r3(path: str | PathLike[str]) -> Bunch:
    """Load a licensed copy of the Yahoo! R3 music ratings, which have a randomised test set.

    Yahoo's Webscope programme gives the data only under a signed agreement.

    Parameters
    ----------
    path : path
        The folder that holds ``ydata-ymusic-rating-study-v1_0-train.txt`` and ``…-test.txt``.

    Returns
    -------
    Bunch
        ``X, y`` are the self-selected ratings and ``X_test, y_test`` those of random songs:
        frames of ``user`` and ``item``, with the files' own ids, and stars.
    """
    parts = []
    for part in "train", "test":
        file = Path(path) / _YAHOO.format(part)
        table = _text(file, r"\s+")
        if table.shape[1] != 3:
            raise ValueError(
                f"{file} has {table.shape[1]} column(s); it needs user, song and stars, "
                "separated by tabs."
            )
        X, y = _triples(table.set_axis(["user", "song", "stars"], axis=1), file)
        refuse_rows(~np.isin(y, range(1, 6)), str(file), "a rating that is not 1 to 5 stars", y)
        parts += [X, y]
    return Bunch(**dict(zip(["X", "y", "X_test", "y_test"], parts, strict=True)))


def _text(file: Path, separator: str, quoting: Any = csv.QUOTE_MINIMAL) -> pd.DataFrame:
    """Read a UTF-8 table as text, without its empty rows."""
    options: dict[str, Any] = {"header": None, "dtype": str, "keep_default_na": False}
    try:
        table = pd.read_csv(file, sep=separator, quoting=quoting, **options)
    except ValueError as error:
        raise ValueError(f"{file} is not a UTF-8 table with equal rows: {error}") from error
    table = table.fillna("")
    return table[(table != "").any(axis=1)]


def _columns(file: Path, names: list[str], quoting: Any = csv.QUOTE_MINIMAL) -> pd.DataFrame:
    """Read the named columns of a tab-separated file with a header."""
    table = _text(file, "\t", quoting)
    header = table.iloc[0].tolist() if len(table) else []
    found = [name.strip().lower() for name in header]
    if not {name.lower() for name in names} <= set(found):
        raise ValueError(f"{file} must start with the tab-separated names {names}, not {header}.")
    return table.iloc[1:, [found.index(name.lower()) for name in names]].set_axis(names, axis=1)


def _triples(table: pd.DataFrame, file: Path) -> tuple[pd.DataFrame, np.ndarray]:
    if table.empty:
        raise ValueError(f"{file} has no rows.")
    users, items, signal = (_whole(table[name], file) for name in table)
    return pd.DataFrame({"user": users, "item": items}), signal.astype(np.float64)


def _whole(column: pd.Series, file: Path) -> np.ndarray:
    # "13.0" is a whole number, but "13.000" may mean thousands, and "1.3E+04" may be rounded.
    text = column.str.strip().str.removesuffix(".0")
    bad = ~text.str.fullmatch(r"[0-9]{1,18}").to_numpy(bool)
    refuse_rows(bad, f"Column {column.name!r} of {file}", "no plain whole number", column)
    return text.to_numpy(str).astype(np.int64)


def _matrix(
    file: Path, shape: tuple[int, ...] | None = None, stars: bool = False, separator: str = r"\s+"
) -> np.ndarray:
    table = _text(file, separator).apply(lambda column: column.str.strip())
    matrix = np.column_stack([read_numbers(table[n], f"Column {n} of {file}") for n in table])
    if shape is not None and matrix.shape != shape:
        raise ValueError(f"{file} has shape {matrix.shape}, but the other files imply {shape}.")
    if stars:
        bad = np.isin(matrix, range(6), invert=True).sum(axis=1) > 0
        refuse_rows(bad, str(file), "a rating that is not 0 (unrated) or 1 to 5 stars")
    return matrix
