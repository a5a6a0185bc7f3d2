"""Imports go one way, and docstrings match signatures."""

import ast
import importlib
import inspect
import re
from operator import attrgetter
from pathlib import Path

import pytest

import skdebias

ROOT = Path(skdebias.__file__).parent
# A part may import only from the parts before it.
LAYERS = [
    *("_kernels", "_threads", "_state", "_fitting", "_algebra", "_data", "_clicks.position"),
    *("preprocessing", "_weights", "_rankers", "_methods", "_recommender", "_serving"),
    *("_clicks.click_model", "_clicks.coclick", "model_selection", "metrics", "_estimators"),
    *("baselines", "datasets", "_storage", "inspection", "compat", "dask", "_warm_up", "__init__"),
]
# Public members of named tuples and of Dask's frames, scikit-learn's diagrams, and the only
# way to give Numba a cache.
NOT_PRIVATE = {"_asdict", "_fields", "_replace", "_meta", "_sk_visual_block_", "_cache"}
PUBLIC = ["", ".baselines", ".compat", ".datasets", ".inspection", ".metrics", ".model_selection"]
PUBLIC += [".preprocessing"]


def imports(file):
    """Yield the absolute, dotted name of everything that a file imports."""
    package = ["skdebias", *file.relative_to(ROOT).parts[:-1]]
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            base = package[: len(package) - node.level + 1] if node.level else []
            module = base + (node.module.split(".") if node.module else [])
            yield from ([*module, alias.name] for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_imports_go_one_way(layer):
    files = [*(ROOT / layer.replace(".", "/")).rglob("*.py"), *ROOT.glob(f"{layer}.py")]
    names = [name for file in files for name in imports(file)]
    used = {
        ".".join(name[1 : 2 + (name[1] == "_clicks")]) for name in names if name[0] == "skdebias"
    }
    assert files and used <= set(LAYERS[: LAYERS.index(layer) + 1])
    if layer == "_kernels":
        assert not {name[0] for name in names} & {"pandas", "sklearn", "scipy", "narwhals"}


def test_no_ability_of_a_model_is_discovered_at_run_time():
    files = [file for part in ("_recommender", "_serving") for file in (ROOT / part).rglob("*.py")]
    code = "".join(file.read_text(encoding="utf-8") for file in files)
    # What users pass in, an estimator or a value, has to be inspected.
    assert re.findall(r"(?:getattr|hasattr)\((?!estimator|value)[\w.]+", code) == []


def test_every_test_folder_is_named_after_a_part():
    folders = {path.parent.name for path in Path(__file__).parent.glob("*/test_*.py")}
    assert folders - {layer.lstrip("_") for layer in LAYERS} == {"docs"}


def test_no_object_touches_anothers_private_attributes():
    touched = [
        f"{file.relative_to(ROOT)}: {ast.unparse(node)}"
        for file in ROOT.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute)
        and re.match("_[a-z]", node.attr)
        and node.attr not in NOT_PRIVATE
        and ast.unparse(node.value) not in ("self", "cls")
    ]
    assert touched == []


def test_every_function_in_the_table_of_formulas_exists():
    page = (Path(__file__).parent.parent / "docs" / "architecture.md").read_text(encoding="utf-8")
    names = re.findall(r"`([\w.]+):([\w.]+)`", page)
    assert len(names) > 10
    for module, name in names:
        assert callable(attrgetter(name)(importlib.import_module(f"skdebias.{module}")))


def test_every_part_has_a_layer():
    assert {path.stem for path in ROOT.iterdir()} - {"py", "__pycache__"} == {
        layer.partition(".")[0] for layer in LAYERS
    }


@pytest.mark.parametrize("module", PUBLIC)
def test_docstrings_name_exactly_the_parameters(module):
    docscrape = pytest.importorskip("numpydoc.docscrape")
    module = importlib.import_module(f"skdebias{module}")
    for name in module.__all__:
        member = getattr(module, name)
        if "those of :func:" not in member.__doc__:
            entries = docscrape.NumpyDocString(inspect.getdoc(member))["Parameters"]
            documented = {part.strip("* ") for entry in entries for part in entry.name.split(",")}
            assert documented == set(inspect.signature(member).parameters), name
