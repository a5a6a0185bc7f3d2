"""The co-click embedding estimator."""

from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from ..._data.checks import check_choice, check_count, check_flag, check_number, warn
from ..._data.impressions import find_columns, read_clicks, read_propensities
from ..._data.limits import check_memory
from ..._data.table import Column, Layout, Table, read_signal
from ..._fitting import draw_seed, impression_tags, progress
from ..._serving.lists import neighbors
from ..._state import publish, snapshot_of, writing
from ..._threads import Workers
from ..click_model.likelihood import log_likelihood
from ..position.lookup import examination_at
from .bias import Bias, read_bias
from .fit import CoClickLog, fit_embedding
from .pooling import presentation_weights
from .rows import CoClicks, read_rows
from .snapshot import EmbeddingSnapshot
from .training import AMPLE_CLICKS, EmbeddingParameters, count_parameters

_ROLES = ["anchor", "item", "position", "session", "count", "examination", "presentation"]
_TINY = 1e-6


class CoClickEmbedding(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Learn item vectors from co-clicks, free of position and presentation bias.

    Beside a clicked anchor, an item is clicked if its position is examined, and then with
    probability ``1 / (1 + d²)``, where ``d`` is the distance between the two vectors. The vectors
    maximise the likelihood of that model, or its inverse propensity estimate, by stochastic
    gradient descent from a spectral start.

    Parameters
    ----------
    n_components : int, default=32
        The length of the vectors.
    examination : "auto", None, mapping or PositionBiasEstimator, default="auto"
        The probability that each position is examined.

        - ``"auto"`` estimates the ratios from pairs seen at several positions, and the level
          along with the vectors. Where the vectors explain too little, it ends nearer the click
          rate by position, which then predicts better.
        - None makes no correction.
        - A mapping from position to probability is used as it is.
        - A :class:`PositionBiasEstimator` is cloned and fitted on this estimator's columns
          (wrap a fitted one in :class:`~sklearn.frozen.FrozenEstimator`). Its ratios are kept,
          and only the level is estimated.
    item_bias : bool, default=False
        Multiply the probability by a shrunk factor for the item and one for the anchor, so that
        distances need not account for an item's appeal. It predicts clicks better on most logs.
    loss : {"likelihood", "ips"}, default="likelihood"
        The likelihood of the clicks, or the inverse propensity loss of Singh and Joachims,
        "Learning item embeddings using biased feedback", which is noisier.
    ips_scale : float in (0, 1], default=0.9
        Under ``loss="ips"``, multiply both the target and the probability by this, which bounds the
        loss below and keeps it unbiased. 1 is the paper's loss, which may fuse items.
    prior_weight : float, default=1.0
        How much the random pairs count that keep unrelated items apart. The paper has none: 0.
    presentation_power : float, default=0.0
        Without logged presentation propensities, weigh a pair shown n times by
        ``n**-presentation_power``, for a power in [0, 1].
    anchor_col : str or int, default="anchor"
        The column of clicked items that anchor the rows; failing that name, the first.
    item_col : str or int, default="item"
        The column of shown items; failing that name, the second.
    position_col : str, int or None, default="position"
        The optional column of the shown items' positions, as integers or strings; in an array,
        the third.
    session_col : str, int or None, default="session"
        The optional column of sessions, or of hash buckets of them, which early stopping holds
        out whole; in an array, the fourth. Without it, whole pairs are held out.
    count_col : str, int or None, default=None
        The column of impressions, where rows are pooled; `y` then counts the clicks.
    examination_col : str, int or None, default=None
        A column of logged examination probabilities, in place of `examination`.
    presentation_col : str, int or None, default=None
        A column of logged probabilities that the pair is shown; rows are weighted by the inverse.
    max_iter : int, default=100
        The most epochs. Without early stopping all are run, while the step falls to zero.
    learning_rate : float, default=0.4
        A factor on all steps, which are scaled to each item's number of clicks.
    tol : float or None, default=1e-4
        The relative gain in held-out loss that early stopping counts as progress. None searches
        to the end for the best epoch.
    early_stopping : "auto" or bool, default="auto"
        Whether to hold out a tenth of the log (a fifth of a small one, at most 300,000 rows) to
        decide when to stop and how far to shrink; it rejoins for the last epochs. ``"auto"``
        does so below ten clicks per parameter. A log that cannot spare ten clicks never does.
    n_jobs : int or None, default=None
        The number of threads; None means all cores. It never changes the result.
    random_state : int, RandomState instance or None, default=None
        The seed of the start, the held-out rows and the order of updates.
    verbose : int, default=0
        Whether to show a progress bar.

    Attributes
    ----------
    embedding_ : ndarray of shape (n_items, n_components)
        The float32 vectors, centred on zero. Compare them by Euclidean distance.
    item_ids_ : ndarray of shape (n_items,)
        The sorted ids of the rows of `embedding_`.
    item_bias_, anchor_bias_ : ndarray of shape (n_items,) or None
        Under `item_bias`, each item's factor as the one shown and as the anchor.
    examination_ : dict
        The examination probability of each position; empty if `X` has no positions.
    loss_curve_ : list of float
        The training loss per impression after each epoch, on at most 200,000 pairs.
    n_iter_ : int
        The number of epochs run.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (`n_features_in_`,)
        Their names, if all are strings.

    Examples
    --------
    >>> from skdebias import CoClickEmbedding
    >>> from skdebias.datasets import make_coclick_log
    >>> from skdebias.preprocessing import coclick_pairs
    >>> data = make_coclick_log("experiment1", random_state=0)  # items 0 to 3 lie on a line
    >>> X, y, _ = coclick_pairs(data.log, pairing="first")
    >>> model = CoClickEmbedding(2, examination=data.examination, random_state=0).fit(X, y)
    >>> model.similar_items([0], k=3).round(1)
       item  neighbor  rank  score
    0     0         1     1    0.5
    1     0         2     2    0.2
    2     0         3     3    0.1
    """

    _snapshot: EmbeddingSnapshot

    def __init__(
        self,
        n_components: int = 32,
        *,
        examination: Any = "auto",
        item_bias: bool = False,
        loss: str = "likelihood",
        ips_scale: float = 0.9,
        prior_weight: float = 1.0,
        presentation_power: float = 0.0,
        anchor_col: Column = "anchor",
        item_col: Column = "item",
        position_col: Column | None = "position",
        session_col: Column | None = "session",
        count_col: Column | None = None,
        examination_col: Column | None = None,
        presentation_col: Column | None = None,
        max_iter: int = 100,
        learning_rate: float = 0.4,
        tol: float | None = 1e-4,
        early_stopping: bool | str = "auto",
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.n_components = n_components
        self.examination = examination
        self.item_bias = item_bias
        self.loss = loss
        self.ips_scale = ips_scale
        self.prior_weight = prior_weight
        self.presentation_power = presentation_power
        self.anchor_col = anchor_col
        self.item_col = item_col
        self.position_col = position_col
        self.session_col = session_col
        self.count_col = count_col
        self.examination_col = examination_col
        self.presentation_col = presentation_col
        self.max_iter = max_iter
        self.learning_rate = learning_rate
        self.tol = tol
        self.early_stopping = early_stopping
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any) -> Self:
        """Learn a vector for every anchor and item.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            One row per item shown beside a clicked anchor, as from
            :func:`~skdebias.preprocessing.coclick_pairs`.
        y : array-like of shape (n_rows,)
            Whether the item was clicked; with `count_col`, how often.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        parameters, seed = self._checked_parameters(), draw_seed(self.random_state)
        with writing(self) as workers:
            layout, log = self._read(X, y, seed, workers)
            stops_early, bar = self._stops_early(log.rows), partial(progress, self, self.max_iter)
            fit = fit_embedding(log, parameters, stops_early, seed, workers, bar)
            publish(self, EmbeddingSnapshot.of(layout, log.rows, fit, self.examination))
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return the chance of a click on the item if it is examined, ``1 / (1 + d²)``.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            Pairs; only the anchor and the item are read.

        Returns
        -------
        relevance : ndarray of shape (n_rows,)
            In (0, 1], and free of position; under `item_bias`, times both factors. A pair with an
            unknown id gets the base rate: the training log's clicks per examined impression.
        """
        fitted, table = snapshot_of(self), Table(X)
        columns = fitted.layout.find(table, ["anchor", "item"], type(self).__name__)
        return fitted.relevance(table, *columns)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood per impression of the clicks, as they were logged.

        A click has probability ``examination × predict(X)``. A position that `fit` did not see
        is examined like the nearest one that it saw.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            Rows like those given to `fit`.
        y : array-like of shape (n_rows,)
            The clicks.
        sample_weight : array-like of shape (n_rows,) or None, default=None
            A weight for each row.

        Returns
        -------
        score : float
            The negative of the log loss, so that higher is better.
        """
        fitted, table, owner = snapshot_of(self), Table(X), type(self).__name__
        roles = ["anchor", "item"]
        if "examination" in fitted.layout.positions:
            roles.append("examination")
        elif fitted.corrects:
            roles.append("position")
        if "count" in fitted.layout.positions:
            roles.append("count")
        at = dict(zip(roles, fitted.layout.find(table, roles, owner), strict=True))
        clicks, counts = read_clicks(table, at.get("count"), y, owner)
        chance = fitted.relevance(table, at["anchor"], at["item"])
        if "examination" in at:
            chance *= read_propensities(table, at["examination"])
        elif "position" in at:
            position = table.ids(at["position"])
            chance *= examination_at(fitted.examination, position.ids)[position.codes]
        chance = chance.clip(_TINY**2, 1 - _TINY)
        shown = np.ones(len(table)) if counts is None else counts
        fit = log_likelihood(chance, clicks, shown) / shown
        if sample_weight is not None:
            shown = shown * read_signal(sample_weight, len(table), "sample_weight")
        return float(np.average(fit, weights=shown))

    def transform(self, X: Any) -> np.ndarray:
        """Return the vector of each row's item.

        Parameters
        ----------
        X : dataframe or array of shape (n_rows, n_columns)
            Rows like those given to `fit`; of a frame, only the item column is needed.

        Returns
        -------
        vectors : ndarray of shape (n_rows, n_components)
            An unknown item gets zeros, the centre of the embedding.
        """
        fitted, table = snapshot_of(self), Table(X)
        (column,) = fitted.layout.find(table, ["item"], type(self).__name__)
        if table.names is None:  # a frame may lack anchors, but an array is checked whole
            table.ids(fitted.layout.positions["anchor"])
        rows = fitted.locate(table, column)
        vectors = fitted.vectors[rows]
        vectors[rows < 0] = 0
        return vectors

    def similar_items(
        self, items: Any, k: int = 10, *, among: Any = None, exclude: Any = None
    ) -> pd.DataFrame:
        """Find each item's nearest neighbours, leaving the item itself out.

        Below ten clicks per parameter, distances alone are unsure. Pairs that were shown and
        clicked together are then chosen more readily, the more so the thinner the log. The list is
        still sorted by its ``score``.

        Parameters
        ----------
        items : id or array-like of ids
            Items that `fit` saw.
        k : int, default=10
            The most neighbours to return for each.
        among, exclude : collection of ids, default=None
            Choose among these only, and never these. Unknown ids are ignored.

        Returns
        -------
        neighbors : pandas.DataFrame
            The columns ``item``, ``neighbor``, ``rank`` (from 1) and ``score``, which is what
            `predict` gives the pair, but for any `item_bias`.
        """
        fitted = snapshot_of(self)
        with Workers(self.n_jobs) as workers:
            search, known = fitted.similar_items, fitted.item_map
            return neighbors(search, items, k, known, "item", workers, among, exclude)

    @property
    def _n_features_out(self) -> int:
        return self.embedding_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = impression_tags(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = []
        return tags

    def _checked_parameters(self) -> EmbeddingParameters:
        check_count(self.n_components, "n_components")
        check_flag(self.item_bias, "item_bias")
        check_choice(self.loss, "loss", ("likelihood", "ips"))
        check_number(self.ips_scale, "ips_scale", high=1, closed=False)
        check_number(self.prior_weight, "prior_weight")
        check_number(self.presentation_power, "presentation_power", high=1)
        check_count(self.max_iter, "max_iter")
        check_number(self.learning_rate, "learning_rate", closed=False)
        check_number(self.tol, "tol", high=1, also=[None])
        if self.early_stopping not in ("auto", True, False):
            raise ValueError(
                f"early_stopping must be 'auto', True or False, not {self.early_stopping!r}."
            )
        if self.presentation_col is not None and self.presentation_power > 0:
            raise ValueError(
                "presentation_col gives the propensities that presentation_power would estimate; "
                "set only one of them."
            )
        return EmbeddingParameters(*(getattr(self, name) for name in EmbeddingParameters._fields))

    def _stops_early(self, rows: CoClicks) -> bool:
        if self.early_stopping != "auto":
            return bool(self.early_stopping)
        n_parameters = count_parameters(len(rows.item_map), self.n_components)
        return bool(rows.clicks.sum() < AMPLE_CLICKS * n_parameters)

    def _read(self, X: Any, y: Any, seed: int, workers: Workers) -> tuple[Layout, CoClickLog]:
        table = Table(X)
        layout = find_columns(table, self, _ROLES)
        at, rows = layout.positions, read_rows(table, layout, y, type(self).__name__, workers)
        check_memory(len(rows.item_map), self.n_components)
        _check_learnable(rows)
        bias = read_bias(self.examination, X, table, at, rows, seed, workers)
        _check_level(bias, rows)
        shown = read_propensities(table, at["presentation"]) if "presentation" in at else None
        weights = presentation_weights(rows, shown, self.presentation_power, workers)
        needs_sessions = "session" in at and (self.item_bias or self._stops_early(rows))
        sessions = table.ids(at["session"], workers) if needs_sessions else None
        return layout, CoClickLog(rows, bias, weights, sessions)


def _check_learnable(rows: CoClicks) -> None:
    if np.array_equal(rows.anchors, rows.items):
        warn(
            "Every row pairs an item with itself, which says nothing about distances; check "
            "anchor_col and item_col."
        )
    if (rows.clicks >= (1 if rows.counts is None else rows.counts)).all():
        warn(
            "Every row is a click, but CoClickEmbedding learns from the contrast with items that "
            "were shown and not clicked. For a log of clicks alone, use GradedIPSMF.similar_items."
        )


def _check_level(bias: Bias, rows: CoClicks) -> None:
    if not bias.free_level and (rate := bias.click_rate(rows)) > 1:
        warn(
            f"The log has {rate:.3g} times as many clicks as examinations, so the given "
            "examination is too low and all items will coincide. Pass absolute probabilities, "
            "or examination='auto'."
        )
