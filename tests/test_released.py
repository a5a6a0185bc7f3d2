"""Programs and files from release 221042e keep their results."""

import io
import json

import pytest
from released_results import FOLDER, answers, fit, unfitted_models
from sklearn.base import clone

import skdebias

EXPECTED = json.loads((FOLDER / "answers.json").read_text())
pytestmark = pytest.mark.filterwarnings("ignore:The log cannot identify")


def assert_released_answers(name, model):
    for question, answer in answers(name, model).items():
        assert answer == pytest.approx(EXPECTED[name][question], abs=1e-4), question


@pytest.mark.parametrize("name", EXPECTED)
def test_a_seeded_fit_gives_the_released_results(name):
    assert_released_answers(name, fit(name, unfitted_models()[name]))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_loads_prints_saves_again_and_updates(name):
    model = skdebias.load(FOLDER / f"{name}.skd")
    assert repr(model).startswith(type(unfitted_models()[name]).__name__)
    skdebias.save(model, file := io.BytesIO())
    assert_released_answers(name, model)
    assert_released_answers(name, skdebias.load(file))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_can_be_cloned_and_refitted(name):
    model = skdebias.load(FOLDER / f"{name}.skd")
    assert_released_answers(name, fit(name, clone(model)))
    assert_released_answers(name, fit(name, model))
