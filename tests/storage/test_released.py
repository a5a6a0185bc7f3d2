"""Files from earlier releases open, and serve as they did."""

import inspect
import io
import json

import pytest
from released_results import FIXTURES, MODELS, answers, fit, top_fives
from sklearn.base import clone

import skdebias

FOLDERS = {name: FIXTURES / version / "seeded" for version in MODELS for name in MODELS[version]()}
EXPECTED = {
    name: json.loads((folder / "answers.json").read_text())[name]
    for name, folder in FOLDERS.items()
}
RECOMMENDERS = [
    file.with_name(f"{name}.skd")
    for file in sorted(FIXTURES.rglob("top_fives.json"))
    for name in json.loads(file.read_text())
]
pytestmark = pytest.mark.filterwarnings("ignore:The log cannot identify")


def unfitted(name):
    return MODELS[FOLDERS[name].parent.name]()[name]


def assert_released_answers(name, model):
    """The numbers may move a little with the way of scoring."""
    found = answers(name, model)
    for question in {"predict", "examination"} & found.keys():
        assert found[question] == pytest.approx(EXPECTED[name][question], abs=0.06), question


@pytest.mark.parametrize("file", RECOMMENDERS, ids=lambda file: str(file.relative_to(FIXTURES)))
def test_a_released_recommender_keeps_nine_tenths_of_its_top_fives(file):
    expected = json.loads(file.with_name("top_fives.json").read_text())[file.stem]
    pairs = zip(top_fives(skdebias.load(file)), expected, strict=True)
    assert sum(len({*new} & {*old}) for new, old in pairs) >= 0.9 * sum(map(len, expected))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_loads_prints_saves_again_and_updates(name):
    model = skdebias.load(FOLDERS[name] / f"{name}.skd")
    assert repr(model).startswith(type(unfitted(name)).__name__)
    skdebias.save(model, file := io.BytesIO())
    assert_released_answers(name, model)
    assert_released_answers(name, skdebias.load(file))


@pytest.mark.parametrize("name", EXPECTED)
def test_a_released_file_can_be_cloned_and_refitted(name):
    model = skdebias.load(FOLDERS[name] / f"{name}.skd")
    one, other = (answers(name, fit(name, own)) for own in (clone(model), model))
    assert one.keys() == other.keys() and all(one[n] == pytest.approx(other[n]) for n in one)


@pytest.mark.parametrize("name", ["tuned", "item_pop", "coclick", "adapter"])
def test_a_released_file_survives_a_new_parameter(name, monkeypatch):
    kind = type(unfitted(name))
    released = kind.__init__

    def with_novelty(self, *args, novelty=0.5, **options):
        released(self, *args, **options)
        self.novelty = novelty

    signature = inspect.signature(released)
    novelty = inspect.signature(with_novelty).parameters["novelty"]
    with_novelty.__signature__ = signature.replace(
        parameters=[*signature.parameters.values(), novelty]
    )
    monkeypatch.setattr(kind, "__init__", with_novelty)

    model = skdebias.load(FOLDERS[name] / f"{name}.skd")
    assert "novelty=0.7" in repr(model.set_params(novelty=0.7))
    skdebias.save(model, file := io.BytesIO())
    assert skdebias.load(file).novelty == 0.7
    assert_released_answers(name, skdebias.load(file))
