"""Give a model that ranks by item weights its relevance head."""

from .._models.protocol import ClickHead
from .._models.two_heads.held_out import HeldOutClicks, held_clicks
from .._models.two_heads.summed import SummedHeads
from .._solvers.relevance.fit import fit_relevance
from .._threads import Workers
from .._weights.grading import GradedLog
from .._weights.weighers import InversePropensity


def with_relevance_head(
    clicks: ClickHead, data: GradedLog, weigher: InversePropensity, seed: int, workers: Workers
) -> ClickHead:
    """Return two heads, aimed at clicks, or `clicks` itself if all the grades are equal."""
    held, zero_weight = held_clicks(data.grades, seed), weigher.weighting.zero_weight
    if (fit := fit_relevance(data, held, zero_weight, seed, workers)) is None:
        return clicks
    return SummedHeads.of(clicks, fit.head, HeldOutClicks.of(data, weigher, held, fit))
