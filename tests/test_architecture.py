"""Imports go one way, and docstrings match signatures."""

import ast
import importlib
import inspect
from pathlib import Path

import pytest

import skdebias

ROOT = Path(skdebias.__file__).parent
# A part may import only from the parts before it.
LAYERS = [
    *("_kernels", "_threads", "_fitting", "_data", "preprocessing", "_serving", "_solvers"),
    *("_propensity", "_coclick", "model_selection", "metrics", "_graded", "baselines", "datasets"),
    *("_storage", "inspection", "compat", "dask", "__init__"),
]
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
    files = [*(ROOT / layer).glob("*.py"), *ROOT.glob(f"{layer}.py")]
    names = [name for file in files for name in imports(file)]
    used = {name[1] for name in names if name[0] == "skdebias"}
    assert files and used <= set(LAYERS[: LAYERS.index(layer) + 1])
    if layer == "_kernels":
        assert not {name[0] for name in names} & {"pandas", "sklearn", "scipy", "narwhals"}


def test_every_part_has_a_layer():
    assert {path.stem for path in ROOT.iterdir()} - {"py", "__pycache__"} == set(LAYERS)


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
