"""Write and read the model file: a ZIP archive of one JSON manifest and its arrays."""

import io
import json
import os
import shutil
import uuid
import zipfile
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from . import version1, version2, version3
from .codec import Encoder, decode, map_records
from .objects import VERSION, build, describe

FORMAT = "skdebias-model"
_UPGRADES = {1: version1.upgrade, 2: version2.upgrade, 3: version3.upgrade}  # each to the next
_MANIFEST = "model.json"

File = str | os.PathLike[str] | IO[bytes]


def save(model: Any, path: File) -> None:
    """Save an estimator or a grader, fitted or not, to one file that holds no pickle.

    The file appears only when it is complete, so an earlier one survives a save that fails or is
    killed. It includes the merged training rows, which filtering and `partial_fit` need.

    Parameters
    ----------
    model : estimator
        Any of skdebias's. Your own graders and subclasses need pickle, joblib or skops.
    path : path or binary file
        Where to write. No suffix is added.

    Examples
    --------
    >>> import io, skdebias
    >>> file = io.BytesIO()
    >>> skdebias.save(skdebias.GradedIPSMF(8).fit([["ann", "a"], ["bo", "b"]]), file)
    >>> skdebias.load(file).user_ids_.tolist()
    ['ann', 'bo']
    """
    if not hasattr(model, "get_params"):
        raise TypeError(f"save takes the estimator first, then the path; got {model!r} first.")
    encoder = Encoder(describe)
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": metadata.version("skdebias"),
        "model": encoder.encode(model, "model"),
    }
    if not isinstance(path, str | os.PathLike):
        # Given no `seek`, zipfile only appends, as a gzip file or an upload needs.
        stream: Any = SimpleNamespace(write=path.write, flush=getattr(path, "flush", lambda: None))
        _write(stream, manifest, encoder.arrays)
        return
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot save to {path}: the folder {target.parent} is missing.")
    draft = target.with_name(f".{target.name[:100]}.{uuid.uuid4().hex[:8]}.tmp")
    try:
        with draft.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, draft)
            _write(file, manifest, encoder.arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def load(path: File | bytes) -> Any:
    """Load what :func:`save` wrote, in this or any earlier release.

    It runs no code from the file, and builds only skdebias's own classes.

    Parameters
    ----------
    path : path, binary file or bytes
        The model file. A stream that cannot seek is read into memory first.

    Returns
    -------
    estimator

    Raises
    ------
    ValueError
        If the file is damaged, is no model file, or comes from a newer release.
    """
    name = path if isinstance(path, str | os.PathLike) else "This"
    with _opened(path) as file:
        try:
            version, model = _read(file)
        except MemoryError:
            raise
        except Exception as error:  # damage surfaces as nearly any kind
            raise ValueError(
                f"{name} is not a skdebias model file, or it is truncated or damaged: {error}."
            ) from error
    if version > VERSION:
        raise ValueError(
            f"{name} has format version {version}, from a newer release; this one reads up to "
            f"version {VERSION}. Upgrade skdebias."
        )
    return model


def _opened(source: Any) -> AbstractContextManager[IO[bytes]]:
    if isinstance(source, str | os.PathLike):
        return open(source, "rb")
    if isinstance(source, io.TextIOBase):
        raise TypeError("A model file must be opened in binary mode, 'rb'.")
    if isinstance(source, bytes | bytearray | memoryview):
        return io.BytesIO(source)
    can_seek = hasattr(source, "seekable") and source.seekable()
    return nullcontext(source) if can_seek else io.BytesIO(source.read())


def _read(file: IO[bytes]) -> tuple[int, Any]:
    """Return a file's format version, and its model unless that version is too new."""
    with zipfile.ZipFile(file) as archive:
        if damaged := archive.testzip():  # before any header is believed
            raise ValueError(f"{damaged} fails its checksum")
        manifest = json.loads(archive.read(_MANIFEST))
        if manifest["format"] != FORMAT:
            raise ValueError(f"its format is {manifest['format']!r}")
        if manifest["version"] > VERSION:
            return manifest["version"], None
        model = decode(manifest["model"], cache(lambda name: _read_array(archive, name)))
    for older in range(manifest["version"], VERSION):
        model = map_records(model, _UPGRADES[older])
    return manifest["version"], build(model)


def _write(file: IO[bytes], manifest: dict[str, Any], arrays: dict[str, np.ndarray]) -> None:
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for name, array in arrays.items():
            if array.dtype == object:
                archive.writestr(zipfile.ZipInfo(f"{name}.json"), json.dumps(array.tolist()))
            else:
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)


def _read_array(archive: zipfile.ZipFile, name: str) -> np.ndarray:
    if f"{name}.json" in archive.namelist():
        return np.array(json.loads(archive.read(f"{name}.json")), dtype=object)
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)
