import copy
import gzip
import io
import json
import os
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from stored_models import FIXTURES, LOG, VERSION, answers, fitted_models

import skdebias
from skdebias import GradedIPSMF
from skdebias._state import snapshot_of

pytestmark = pytest.mark.filterwarnings("ignore:The log cannot identify")


@pytest.fixture(scope="module")
def models():
    return fitted_models()


@pytest.fixture
def saved(model, tmp_path):
    skdebias.save(model, tmp_path / "model")
    return tmp_path / "model"


def round_trip(way, model, path):
    if way == "skdebias":
        skdebias.save(model, path)
        return skdebias.load(path)
    if way == "joblib":
        joblib.dump(model, path)
        return joblib.load(path, mmap_mode="r")
    if way == "skops":
        skops = pytest.importorskip("skops.io")
        skops.dump(model, path)
        return skops.load(path, trusted=skops.get_untrusted_types(file=path))
    return pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("way", ["skdebias", "pickle", "joblib", "skops"])
def test_every_estimator_round_trips(models, tmp_path, way):
    for name, model in models.items():
        loaded = round_trip(way, model, tmp_path / name)
        assert vars(loaded).keys() == vars(model).keys()
        assert answers(loaded) == pytest.approx(answers(copy.deepcopy(model)), abs=1e-6), name


@pytest.mark.parametrize("file", sorted(FIXTURES.glob("v*/*.skd")), ids=lambda f: str(f)[-22:])
def test_files_of_every_format_version_still_answer_the_same(file):
    expected = json.loads(file.with_name("answers.json").read_text())[file.stem]
    is_present = file.parent.name == f"v{VERSION}"
    found, n = answers(skdebias.load(file)), len(expected) if is_present else 3
    assert found[:n] == pytest.approx(expected[:n], abs=1e-3 if is_present else 0.06)


def test_streams_that_cannot_seek_and_bytes_will_do(model, tmp_path):
    with gzip.open(tmp_path / "model.gz", "wb") as file:
        skdebias.save(model, file)
    content = gzip.decompress((tmp_path / "model.gz").read_bytes())
    with gzip.open(tmp_path / "model.gz") as file:
        for source in file, content, SimpleNamespace(read=lambda: content):
            assert skdebias.load(source).recommend("u1").equals(model.recommend("u1"))
    with pytest.raises(ValueError, match=r"^This is not a skdebias model file.{,100}$"):
        skdebias.load(content[:-9])


def test_a_file_names_its_arrays_holds_each_once_and_names_only_public_classes(models):
    public = {"FrozenEstimator", "PairKFold", "ImplicitAdapter", *skdebias.__all__}
    public |= {*skdebias.baselines.__all__, *skdebias.preprocessing.__all__}
    for model in models.values():
        with zipfile.ZipFile(io.BytesIO(saved_bytes(model))) as archive:
            assert (
                set(re.findall(r'"class": "(\w+)"', archive.read("model.json").decode())) <= public
            )
            assert all(name.startswith("model.") for name in archive.namelist())
            large = [entry.CRC for entry in archive.infolist() if entry.file_size > 1000]
            assert len(set(large)) == len(large)


def test_attributes_that_others_added_come_back(models):
    model = copy.copy(models["coclick"]).set_output(transform="pandas")
    model.note = "trained on May"
    skdebias.save(model, file := io.BytesIO())
    loaded = skdebias.load(file)
    assert loaded.note == model.note and list(loaded.transform(LOG[["item"]]).columns)


def test_attributes_that_others_added_to_a_version_1_model_come_back(tmp_path):
    file = shutil.copy(FIXTURES / "v1" / "naive.skd", tmp_path)
    rewritten(file, lambda manifest: manifest["model"]["state"].update(note="trained on May"))
    assert skdebias.load(file).note == "trained on May"


def test_awkward_ids_and_unfitted_models_come_back_whole():
    ids = ["a\0", "a", "\n", '"', "NaN"]
    for model in GradedIPSMF(3, tol=None), GradedIPSMF(2).fit(list(zip(ids, ids, strict=True))):
        skdebias.save(model, file := io.BytesIO())
        loaded = skdebias.load(file)
        assert loaded.get_params() == model.get_params()
    assert loaded.user_ids_.tolist() == loaded.item_ids_.tolist() == sorted(ids)


def rewritten(path, change):
    with zipfile.ZipFile(path) as source:
        members = {name: source.read(name) for name in source.namelist()}
    change(manifest := json.loads(members["model.json"]))
    with zipfile.ZipFile(path, "w") as target:
        for name, content in (members | {"model.json": json.dumps(manifest)}).items():
            target.writestr(name, content)
    return path


def test_a_newer_file_says_to_upgrade(saved):
    with pytest.raises(ValueError, match="version 99, from a newer release"):
        skdebias.load(rewritten(saved, lambda manifest: manifest.update(version=99)))


def test_only_our_own_classes_are_built(saved):
    with pytest.raises(ValueError, match=r"pathlib\.Path.*not one of skdebias's"):
        skdebias.load(rewritten(saved, lambda m: m["model"].update({"class": "pathlib.Path"})))


def test_truncated_damaged_and_foreign_files_are_refused(saved, model):
    content, foreign = saved.read_bytes(), io.BytesIO()
    np.savez(foreign, factors=np.ones(3))
    damaged = bytearray(content)
    damaged[content.index(snapshot_of(model).history.items.tobytes()) + 9] ^= 1
    for bad in b"", content[:-30], content[:99], damaged, foreign.getvalue(), pickle.dumps(model):
        saved.write_bytes(bad)
        with pytest.raises(ValueError, match="not a skdebias model file, or it is truncated"):
            skdebias.load(saved)
    with pytest.raises(FileNotFoundError):
        skdebias.load(saved.with_name("absent"))


def test_what_cannot_be_saved_is_named_and_the_old_file_stays(saved, model):
    content = saved.read_bytes()
    with pytest.raises(TypeError, match="Pipeline"):
        skdebias.save(make_pipeline(model), saved)
    with pytest.raises(TypeError, match=r"model\.parameters\.grader"):
        skdebias.save(GradedIPSMF(grader=object()), saved)
    assert saved.read_bytes() == content and os.listdir(saved.parent) == ["model"]


def test_a_save_killed_midway_leaves_the_previous_file_whole(saved):
    code = """
import os, sys, numpy, skdebias
model = skdebias.load(sys.argv[1]).set_params(alpha=1.0)
numpy.lib.format.write_array = lambda member, *_, **__: (member.write(b"x" * 99_999), os._exit(9))
skdebias.save(model, sys.argv[1])
"""
    content = saved.read_bytes()
    assert subprocess.run([sys.executable, "-c", code, saved], check=False).returncode == 9
    assert saved.read_bytes() == content


def damaged(content, rng):
    """Flip, cut, drop or repeat bytes, most often in the archive's directory at the end."""
    content = bytearray(content)
    at = len(content) - 1 - int(len(content) * rng.random() ** 3)
    run = slice(at, at + rng.integers(1, 40))
    content[run] = rng.choice(
        [
            lambda: bytes([content[at] ^ 1 << rng.integers(8)]) + content[run][1:],
            lambda: rng.bytes(len(content[run])),
            lambda: b"\xff" * len(content[run]),
            lambda: b"",
            lambda: 2 * content[run],
        ]
    )()
    return content[:at] if rng.random() < 0.05 else content


def saved_bytes(model):
    skdebias.save(model, file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("source", ["features", "coclick", "adapter", "v1/naive.skd"])
def test_a_damaged_file_gives_the_whole_model_or_a_value_error(models, source, tmp_path):
    content = saved_bytes(models[source]) if source in models else (FIXTURES / source).read_bytes()
    whole = saved_bytes(skdebias.load(io.BytesIO(content)))
    rng, n_refused = np.random.default_rng(0), 0
    for _ in range(300):
        (tmp_path / "model").write_bytes(damaged(content, rng))
        try:
            loaded = skdebias.load(tmp_path / "model")
        except ValueError:
            n_refused += 1
        else:
            assert saved_bytes(loaded) == whole
    assert 200 < n_refused < 300
