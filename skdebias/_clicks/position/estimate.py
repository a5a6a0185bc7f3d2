"""From impressions to an examination curve, with its intervals."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..._data.checks import warn
from ..._data.ids import Coded
from ..._data.pairs import sums_by
from ..._threads import Workers
from .curve import Strata, click_rate_curve, examination_curve

MOST_POSITIONS = 1_000
# The fit is cubic in its unknowns, so the deep positions of a long page share bands.
_MOST_UNBANDED, _FIRST_BANDED, _BAND_GROWTH = 64, 32, 1.1
# A position can be the top of the curve with this share of the busiest one's rows, or these clicks.
_AMPLE_SHARE, _AMPLE_CLICKS = 0.1, 100
_MAX_ERROR = 1.0
_MAX_UNIDENTIFIED = 0.01  # the share of impressions that may lie beyond that error in silence
_MOST_RESIDUALS = 300_000
_LEAST_DISPERSION = 0.2  # of a Poisson count's variance: a few residuals can be small by chance
_Z_95 = 1.96


class Impressions(NamedTuple):
    """Rows to compare: those with the same two `keys` differ only in their position.

    Rows of one of the `pages` may depend on each other. Without pages, none do.
    """

    keys: tuple[np.ndarray, np.ndarray]
    positions: np.ndarray
    shown: np.ndarray
    clicks: np.ndarray
    pages: np.ndarray | None = None

    def take(self, rows: np.ndarray | slice) -> "Impressions":
        """Keep some rows."""
        keys, pages = (self.keys[0][rows], self.keys[1][rows]), self.pages
        values = self.positions[rows], self.shown[rows], self.clicks[rows]
        return Impressions(keys, *values, None if pages is None else pages[rows])


class Curves(NamedTuple):
    """Examination and plain click rate by position, each relative to its largest value."""

    examination: np.ndarray
    click_rate: np.ndarray
    intervals: np.ndarray  # of the examination: a row of (low, high) for each position

    def by_label(self, positions: np.ndarray) -> tuple[dict[Any, float], dict[Any, tuple]]:
        """Return ``examination_`` and ``examination_interval_``."""
        labels = positions.tolist()
        examination = dict(zip(labels, self.examination.tolist(), strict=True))
        return examination, dict(zip(labels, map(tuple, self.intervals.tolist()), strict=True))


def bands(n_positions: int) -> np.ndarray:
    """Return the band of each position, which on a page of usual length is its own."""
    if n_positions > MOST_POSITIONS:
        raise ValueError(
            f"position_col has {n_positions:,} distinct values, and at most {MOST_POSITIONS:,} can "
            "be estimated. Check that it is the right column, or merge the deep positions."
        )
    depths = np.arange(n_positions, dtype=np.int32)
    if n_positions > _MOST_UNBANDED:
        steps = np.log(depths[_FIRST_BANDED:] / _FIRST_BANDED) / np.log(_BAND_GROWTH)
        depths[_FIRST_BANDED:] = _FIRST_BANDED + steps
    return depths


def estimate_curves(
    position: Coded,
    shown: np.ndarray | None,
    clicks: np.ndarray,
    compared: Impressions,
    workers: Workers,
    intervals: bool = True,
) -> Curves:
    """Take the click rate from all rows (`shown` once each, if None), and the bias from some."""
    band = bands(len(position.ids))
    n_bands = int(band[-1]) + 1
    by_position = [sums_by(position.codes, values, len(band)) for values in (shown, clicks)]
    n_shown, n_clicks = (sums_by(band, sums, n_bands) for sums in by_position)
    ample = (n_shown >= _AMPLE_SHARE * n_shown.max()) | (n_clicks >= _AMPLE_CLICKS)
    click_rate = click_rate_curve(n_shown, n_clicks)
    compared = compared._replace(positions=band.take(compared.positions))
    strata = Strata.of(compared.keys, compared.positions, n_bands, *compared[2:4], workers)
    unknown = (strata.errors(click_rate) > _MAX_ERROR)[band]
    if by_position[0][unknown].sum() > _MAX_UNIDENTIFIED * by_position[0].sum():
        warn(
            f"The log cannot identify the position bias of {unknown.sum()} of {len(band)} "
            f"positions, such as {position.ids[unknown][:5].tolist()}: too few clicked pairs or "
            "swaps connect them with the others. Their estimates lean on the click rate by "
            "position, which mixes bias with relevance. Randomise some rankings."
        )
    curve = examination_curve(strata, click_rate)
    top = int(np.flatnonzero(ample)[curve[ample].argmax()])
    stray = ~ample & ((curve > curve[top]) | (np.arange(n_bands) < ample.argmax()))
    if stray.any():
        warn(
            f"The position(s) {position.ids[stray[band]][:5].tolist()} have only "
            f"{n_shown[stray].sum():.0f} row(s), too few to be the most examined, so they count as "
            "no better than the best of the others. Check whether they are mislabelled."
        )
    curve, click_rate = (np.minimum(v - v[ample].max(), 0) for v in (curve, click_rate))
    bounds = _intervals(strata, curve, top, compared) if intervals else np.empty((n_bands, 0))
    logs = curve, click_rate, bounds
    return Curves(*(np.exp(values[band]) for values in logs))


def _intervals(strata: Strata, curve: np.ndarray, top: int, compared: Impressions) -> np.ndarray:
    """Return 95% intervals of the log ratios to the `top`, which owe nothing to the smoothing."""
    gradient, information = strata.slopes(curve)
    others = np.flatnonzero(np.arange(len(curve)) != top)
    values, axes = np.linalg.eigh(information[np.ix_(others, others)])
    inverse = axes / np.maximum(values, 1e-6) @ axes.T
    spread = _score_covariance(strata, curve, compared)[np.ix_(others, others)]
    variances = np.maximum(
        np.diag(inverse @ spread @ inverse), _LEAST_DISPERSION * np.diag(inverse)
    )
    unsmoothed, margins = curve[others] + inverse @ gradient[others], _Z_95 * np.sqrt(variances)
    intervals = np.zeros((len(curve), 2))
    intervals[others, 0] = np.minimum(unsmoothed - margins, curve[others])
    intervals[others, 1] = np.clip(unsmoothed + margins, curve[others], 0)
    return intervals


def _score_covariance(strata: Strata, curve: np.ndarray, compared: Impressions) -> np.ndarray:
    """Estimate the gradient's covariance from its parts by page, on a sample of a large log."""
    owners = np.arange(len(strata.by_stratum), dtype=np.int32).repeat(strata.sizes)
    pages = strata.rows if compared.pages is None else compared.pages[strata.rows]
    stride = len(pages) // _MOST_RESIDUALS + 1
    if stride > 1:
        drawn = np.random.default_rng(0).integers(stride, size=pages.max() + 1) == 0
        sampled = np.flatnonzero(drawn[pages])
    else:
        sampled = np.arange(len(pages))
    rows, owners = strata.rows[sampled], owners[sampled]
    labels, pages = np.unique(pages[sampled], return_inverse=True)

    examination = np.exp(curve)
    exposure, positions = strata.impressions @ examination, compared.positions[rows]
    own_share = compared.shown[rows] * examination[positions] / exposure[owners]
    residuals = compared.clicks[rows] - strata.by_stratum[owners] * own_share
    residuals /= np.sqrt(np.maximum(1 - own_share, 1e-9))  # a row pulls its own expectation along

    def by_page(values: np.ndarray, columns: np.ndarray, width: int) -> Any:
        return sparse.csr_array((values, (pages, columns)), (len(labels), width))

    expected = by_page(residuals / exposure[owners], owners, len(exposure)) @ strata.impressions
    scores = by_page(residuals, positions, len(curve)).toarray() - expected.toarray() * examination
    return stride * scores.T @ scores
