"""When more epochs are not worth their time: the loss has stalled, or the ranking has settled."""

import numpy as np

HOLD_OUT_EPOCHS = 6  # held-out clicks rejoin after these, or sooner if the ranking settles
_PATIENCE = 2
_PROBED_USERS, _PROBED_ITEMS = 2000, 50_000
# The last percent of quality takes most of the epochs. A small log can afford them, so the change
# that counts as settled grows with the rows, up to this many times `tol`.
_MOST_TOLS, _ROWS_FOR_MOST = 4, 10_000_000
# A start that two bold epochs turn by under this many times that change was nearly the solution.
_START_SLACK = 40


def stalled(losses: list[float], tol: float | None) -> bool:
    """Tell whether the last few epochs each gained less than `tol` of the best earlier loss."""
    if tol is None or len(losses) <= _PATIENCE:
        return False
    best = min(losses[:-_PATIENCE])
    return min(losses[-_PATIENCE:]) > best - _PATIENCE * tol * abs(best)


class StoppingRule:
    """Follows a fit's loss, and some users' scores for all items, from one epoch to the next."""

    def __init__(self, tol: float | None, n_rows: int) -> None:
        self.tol = tol
        self.most_change = (tol or 0.0) * _MOST_TOLS * min(n_rows / _ROWS_FOR_MOST, 1)
        self.losses: list[float] = []
        self.probed: list[np.ndarray] = []

    def has_stalled(self, first_epoch: int = 0) -> bool:
        """Tell whether the `losses` from this epoch on have `stalled`."""
        return stalled(self.losses[first_epoch:], self.tol)

    def has_settled(self, users: np.ndarray, items: np.ndarray) -> bool:
        """Take an epoch's vectors, and tell whether they score nearly as the last ones did."""
        if not self.most_change:
            return False
        earlier = self.probed
        self.probed = probe(users, items)
        return bool(earlier) and score_change(earlier, self.probed) < self.most_change

    @property
    def most_bold_change(self) -> float:
        """How far bold epochs may turn the start's scores, if they are to be the only ones."""
        return _START_SLACK * self.most_change


def probe(users: np.ndarray, items: np.ndarray) -> list[np.ndarray]:
    """Copy enough of the vectors to tell later how far the scores have turned."""
    return [probed_users(users), items[:: len(items) // _PROBED_ITEMS + 1].copy()]


def probed_users(users: np.ndarray) -> np.ndarray:
    """Copy evenly spaced vectors: all that a `StoppingRule` needs."""
    return users[:: len(users) // _PROBED_USERS + 1].copy()


def score_change(before: list[np.ndarray], after: list[np.ndarray]) -> float:
    """Return 1 less the cosine of a user's scores under two (users, items), on average."""

    def products(left: list[np.ndarray], right: list[np.ndarray]) -> np.ndarray:
        across = (left[1].T @ right[1]).astype(np.float64)
        return np.einsum("ij,ij->i", left[0] @ across, right[0])

    squares = products(before, before) * products(after, after)
    scored = squares > 0
    cosines = products(before, after)[scored] / np.sqrt(squares[scored])
    return abs(1 - float(cosines.mean())) if scored.any() else np.inf
