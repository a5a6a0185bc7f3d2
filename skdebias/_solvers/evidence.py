"""What held-out clicks say of the two heads: how far to trust each part, and where to aim."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .relevance import Parts

CLICKS, RELEVANCE = 0.0, 1.0
_USUAL_AIM = 1 / 3
# Prior means and standard deviations. A variational fit is somewhat too sure of taste. A click's
# odds are in proportion to relevance, so the click head's personal part should count for it.
_APPEAL_PRIOR = 1.0, 0.5
_TASTE_PRIOR = 0.8, 0.25
_CLICK_PRIOR = 0.2, 0.05
_LEAST_ERROR = 1e-3
# Shares of the grades' variance. Noise explains under half of the first. In people's ratings
# taste explains a few percent, far below the second.
_HALF_CONVINCING = 0.015
_EXCEPTIONAL_TASTE, _GAIN_PER_TASTE = 0.15, 20


@dataclass(frozen=True)
class Evidence:
    """The coefficients of the two personal terms in a predicted grade, and what is explained.

    Both shares are of the grades' variance, and leave out what differs only between users.
    """

    taste_weight: float
    click_weight: float
    explained: float
    explained_by_taste: float

    @classmethod
    def of(
        cls, parts: Parts, personal_clicks: np.ndarray, targets: np.ndarray, unseen: bool
    ) -> Self:
        """Regress standardised grades on the terms; if not `unseen`, the priors stand."""
        weights, deviations = np.array([_APPEAL_PRIOR, _TASTE_PRIOR, _CLICK_PRIOR]).T
        if unseen:
            terms = np.stack([parts.appeal, parts.taste, personal_clicks])
            residuals = targets - parts.generosity
            terms, residuals = terms - terms.mean(axis=1)[:, None], residuals - residuals.mean()
            error = np.mean((residuals - np.linalg.lstsq(terms.T, residuals)[0] @ terms) ** 2)
            ridge = max(error, _LEAST_ERROR) / deviations**2
            hessian = terms @ terms.T + np.diag(ridge)
            weights = np.linalg.solve(hessian, terms @ residuals + ridge * weights).clip(0)
        appeal_weight, taste_weight, click_weight = weights.tolist()
        by_taste = float(np.var(taste_weight * parts.taste))
        explained = min(appeal_weight, 1) * float(parts.appeal.var()) + by_taste
        return cls(taste_weight, click_weight, explained, by_taste if unseen else 0.0)

    @property
    def conviction(self) -> float:
        """Near 0 for grades that are noise, and near 1 for those that tell items apart."""
        return self.explained**2 / (self.explained**2 + _HALF_CONVINCING**2)

    def automatic_aim(self) -> float:
        """Return the value of ``aim="auto"``."""
        return round(_USUAL_AIM * self.conviction, 2)

    def relevance_share(self, aim: float) -> float:
        """Return the relevance head's share of the mix: about `aim`, if the grades are typical."""
        if aim == RELEVANCE:
            return 1.0
        gain = 1 + _GAIN_PER_TASTE * max(self.explained_by_taste - _EXCEPTIONAL_TASTE, 0)
        weight = aim * self.conviction * gain
        return weight / (weight + 1 - aim)
