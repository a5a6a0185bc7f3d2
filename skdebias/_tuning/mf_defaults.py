"""`GradedIPSMF`'s automatic weight of unclicked pairs, and its automatic ridge."""

from dataclasses import replace

import numpy as np

from .._solvers.mf.log_size import LogSize
from .._solvers.relevance.fit import RelevanceFit
from .._training.mf import MFParameters

# An unclicked pair says more, the more rows the user and the item both have. At this product of
# the two it counts like a click, but the sparser the log, the lower the limit.
_ROWS_FOR_FULL_WEIGHT, _LIMIT_PER_ROOT_DENSITY = 2200, 8
_LEAST_UNOBSERVED, _MOST_UNOBSERVED = 0.005, 2.0
# The ridge, in noise levels, rises with that weight between these points, and on a thin log.
_WEIGHTS, _NOISE_LEVELS, _RIDGE_IF_THIN = (0, 0.5), (0.22, 0.45), 9.0
# Beside an unobserved weight that the user has set: with ample rows, and with next to none.
_NOISE_LEVELS_IF_SET, _AMPLE_ROWS = (0.55, 1.0), 25
_NOISE_LEVELS_IF_PREDICTABLE, _PREDICTABLE = 0.25, (0.15, 0.35)


def with_defaults(
    parameters: MFParameters, size: LogSize, relevance: RelevanceFit | None
) -> MFParameters:
    """Resolve `unobserved_weight` and `alpha`."""
    if (weight := parameters.unobserved_weight) is None:
        weight = size.rows_per_user * size.rows_per_item / _ROWS_FOR_FULL_WEIGHT
        limit = min(_LIMIT_PER_ROOT_DENSITY * size.density**0.5, _MOST_UNOBSERVED)
        weight = max(min(weight, limit), _LEAST_UNOBSERVED)
        thin = _RIDGE_IF_THIN / max(size.rows_per_user, size.rows_per_item)
        levels = float(np.interp(weight, _WEIGHTS, _NOISE_LEVELS))
        levels += thin * size.mean_square**0.5 / size.noise_level
    else:
        ample = min(size.rows_per_user / _AMPLE_ROWS, 1)
        least, most = _NOISE_LEVELS_IF_SET
        levels = least + (most - least) * (1 - ample) ** 2
        predictability = 0.0 if relevance is None else relevance.predictability()
        trust = float(np.interp(predictability, _PREDICTABLE, (0, 1)))
        levels = levels ** (1 - trust) * _NOISE_LEVELS_IF_PREDICTABLE**trust
    alpha = size.ridge(levels) if parameters.alpha is None else parameters.alpha
    return replace(parameters, unobserved_weight=weight, alpha=alpha)
