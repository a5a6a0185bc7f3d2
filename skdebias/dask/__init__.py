"""Fit on logs that outgrow one machine. Needs the ``dask`` extra and a distributed client."""

try:
    import distributed  # noqa: F401
except ImportError as error:
    raise ImportError(
        "skdebias.dask needs Dask: install skdebias with its 'dask' extra."
    ) from error

from ._coclick import coclick_pairs
from ._estimator import DaskGradedIPSMF

__all__ = ["DaskGradedIPSMF", "coclick_pairs"]
