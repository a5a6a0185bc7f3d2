"""What held-out clicks say of the two heads: how far to trust each term, and where to aim."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from ..._solvers.relevance.head import GradeTerms
from ..aim import RELEVANCE

_USUAL_AIM = 1 / 3
# The prior mean and deviation of each coefficient. A variational fit overstates the interaction.
# A click's odds are in proportion to relevance, so a personal click score should count for it.
_ITEM_BIAS_PRIOR = 1.0, 0.5
_INTERACTION_PRIOR = 0.8, 0.25
_CLICK_PRIOR = 0.2, 0.05
_LEAST_ERROR = 1e-3
# The reliability is a half if this share of the grades' variance is explained. Noise gets less
# than half as far.
_HALF_RELIABLE = 0.015
# Where the interaction explains more than this, as with nearly exact grades, the relevance head's
# odds grow by this much per unit of the excess. In people's ratings it explains a few percent.
_STRONG_INTERACTION, _ODDS_PER_EXCESS = 0.15, 20


@dataclass(frozen=True)
class Evidence:
    """The two weights in the predicted grade g, and the shares of the grades' variance explained.

    Neither share counts bᵤ, which orders no list. `measured_aim` is from `_tuning.aim`, for a log
    that has been split.
    """

    interaction_weight: float
    click_weight: float
    explained: float
    explained_by_interaction: float
    measured_aim: float | None = None

    @classmethod
    def of(
        cls, terms: GradeTerms, personal: np.ndarray | None, targets: np.ndarray, unseen: bool
    ) -> Self:
        """Regress some clicks' standardised grades on their terms, and any `personal` click score.

        If the heads had seen these clicks, they prove nothing, and the priors stand.
        """
        weights, deviations = np.array([_ITEM_BIAS_PRIOR, _INTERACTION_PRIOR, _CLICK_PRIOR]).T
        if unseen:
            clicks = np.zeros(len(targets)) if personal is None else personal
            inputs = np.stack([terms.item_bias, terms.interaction, clicks])  # (3, n_clicks)
            outputs = targets - terms.user_bias
            inputs, outputs = inputs - inputs.mean(axis=1)[:, None], outputs - outputs.mean()
            error = np.mean((outputs - np.linalg.lstsq(inputs.T, outputs)[0] @ inputs) ** 2)
            ridge = max(error, _LEAST_ERROR) / deviations**2
            hessian = inputs @ inputs.T + np.diag(ridge)
            weights = np.linalg.solve(hessian, inputs @ outputs + ridge * weights).clip(0)
        item_bias_weight, interaction_weight, click_weight = weights.tolist()
        by_interaction = float(np.var(interaction_weight * terms.interaction))
        return cls(
            interaction_weight,
            click_weight=0.0 if personal is None else click_weight,
            explained=min(item_bias_weight, 1) * float(terms.item_bias.var()) + by_interaction,
            explained_by_interaction=by_interaction if unseen else 0.0,
        )

    @property
    def reliability(self) -> float:
        """Near 0 for grades that are noise, and near 1 for those that tell items apart."""
        return self.explained**2 / (self.explained**2 + _HALF_RELIABLE**2)

    @property
    def prior_aim(self) -> float:
        """The aim to take if none is measured: lower for noisy grades, so that users see it."""
        return round(_USUAL_AIM * self.reliability, 2)

    def relevance_share(self, aim: float) -> float:
        """Return the relevance head's share of the mix. Its odds are the aim's, times a factor.

        For typical grades the factor is near 1, and so the share is near `aim`.
        """
        if aim == RELEVANCE:
            return 1.0
        excess = max(self.explained_by_interaction - _STRONG_INTERACTION, 0)
        weight = aim * self.reliability * (1 + _ODDS_PER_EXCESS * excess)
        return weight / (weight + 1 - aim)
