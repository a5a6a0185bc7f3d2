"""The rows that an intervention on the ranking makes comparable."""

import numpy as np
import pandas as pd

from ..._data.checks import warn
from ..._data.ids import Coded
from .estimate import Impressions

_FEWEST_JUDGED, _TOLERATED_RATIO = 100, 2


def comparable_by_swaps(
    rows: Impressions, position: Coded, intended: Coded, name: str
) -> Impressions:
    """Compare the rows meant for one position, or, if `intended` is a flag, all shuffled rows."""
    words = (
        [label.strip().lower() for label in intended.ids] if intended.ids.dtype == object else []
    )
    if words and set(words) <= {"true", "false"}:  # a flag that was loaded as text
        intended = Coded(np.isin(words, "true").astype(np.int32)[intended.codes], np.arange(2))
    by_swaps = rows._replace(keys=(intended.codes, np.zeros_like(intended.codes)))
    if not set(intended.ids.tolist()) <= {0, 1} or set(position.ids.tolist()) == {0, 1}:
        return by_swaps
    if not (flagged := intended.values() == 1).any():
        raise ValueError(f"{name} marks no row as randomised.")
    if _come_in_pairs(rows, flagged) or _follow_their_usual_positions(rows, flagged):
        warn(
            f"{name} is a flag, and so must mark rows whose position was drawn regardless of the "
            "item, but they look swapped, not shuffled. That biases the curve. For swaps, let "
            "swap_col hold the position that the ranker intended for each row."
        )
    return by_swaps.take(np.flatnonzero(flagged))


def _come_in_pairs(rows: Impressions, flagged: np.ndarray) -> bool:
    """Tell whether most touched pages have just two flagged rows, and not always the same two."""
    if rows.pages is None or len(np.unique(rows.positions[flagged])) <= 2:
        return False
    per_page = np.bincount(rows.pages[flagged])
    return bool(np.mean(per_page[per_page > 0] == 2) > 0.9)


def _follow_their_usual_positions(rows: Impressions, flagged: np.ndarray) -> bool:
    """Tell whether flagged rows stand at their item's usual position far off the rate of chance."""
    log = pd.DataFrame({"group": rows.keys[0], "item": rows.keys[1], "position": rows.positions})
    usual = log[~flagged].drop_duplicates(["group", "item"]).rename(columns={"position": "usual"})
    both = log[flagged].merge(usual)
    shares = (both[column].value_counts(normalize=True) for column in ("position", "usual"))
    by_chance = len(both) * next(shares).mul(next(shares), fill_value=0).sum()
    in_place = np.count_nonzero(both["position"] == both["usual"])
    plausible = by_chance / _TOLERATED_RATIO <= in_place <= by_chance * _TOLERATED_RATIO
    return bool(by_chance >= _FEWEST_JUDGED and not plausible)
