"""The wrappers take any model, and hide nothing that it can do."""

import numpy as np
import pytest
from registry import RECOMMENDERS, fitted

from skdebias._models.protocol import Model, Wrapper
from skdebias._models.trended import Trended
from skdebias._state import snapshot_of
from skdebias._threads import SERIAL


def test_a_wrapper_passes_on_all_but_what_only_a_wrapper_answers():
    declared = {name for name in vars(Model) if not name.startswith("_")}
    assert declared - vars(Wrapper).keys() == {"fit_link", "item_trend"}


@pytest.mark.parametrize("name", RECOMMENDERS)
def test_a_falling_trend_changes_any_models_scores_for_its_item_alone(name):
    snapshot = snapshot_of(fitted(name))
    core, n_items = snapshot.model.core, len(snapshot.history.item_map)
    assert Model in type(core).__mro__
    falling = np.where(np.arange(n_items) == 3, 0.5, 1).astype(np.float32)
    users, items = np.zeros(n_items, dtype=int), np.arange(n_items)

    def scores(trend):
        model = Trended.of(core, trend)
        return model.ranker.scores(users, items, SERIAL)

    level, fallen = scores(np.ones_like(falling)), scores(falling)
    np.testing.assert_allclose(np.delete(fallen, 3), np.delete(level, 3), atol=1e-6)
    assert (fallen[3] == pytest.approx(level[3], abs=1e-6)) == (core.aim == 1)  # where it has faded
