"""The present format: every kind of object that a file may hold, and its fields.

The names are part of the format; modules may move. An estimator is stored as its parameters and
its fitted state, and rebuilt by its constructor, so a parameter that a file lacks gets its default.
Attributes that others have added to it, as scikit-learn's ``set_output`` does, come along.
"""

import inspect
from importlib import import_module
from typing import Any

from .._data.patched import whole
from .._state import SNAPSHOT, is_fitted, publish, snapshot_of
from .codec import Record

VERSION = 2
# The snapshot has a field of its own. The others serve only a search, or a fit in this process.
_NOT_STORED = SNAPSHOT, "_metadata_request", "fit_callback"

# Estimators whose fitted state is a snapshot, by module.
_PUBLISHERS = {
    "BlendedRecommender": "._graded.blend",
    "GradedIPSEASE": "._graded.ease",
    "ClickModel": "._coclick",
    "CoClickEmbedding": "._coclick",
    "PositionBiasEstimator": "._coclick",
    "GradedIPSMF": "._graded.estimator",
    "GradedIPSMFCV": "._graded.cv",
    "PropensityEstimator": "._weights.propensity",
    "ExpoMF": ".baselines",
    "ItemPop": ".baselines",
    "NaiveMF": ".baselines",
    "RelMF": ".baselines",
}

# Other classes with parameters: the module, and the attributes that `fit` sets.
_WITH_ATTRIBUTES = {
    "EventGrader": (".preprocessing", "grades_"),
    "FrozenEstimator": ("sklearn.frozen", ""),
    "ImplicitAdapter": (".compat", "estimator_"),
    "ImpressionGrader": (".preprocessing", "examination_ rate_"),
    "PairKFold": (".model_selection", ""),
    "QuantileGrader": (".preprocessing", "_users _percentiles"),
    "RatingGrader": (".preprocessing", "max_rating_"),
    "SaturatingGrader": (".preprocessing", "midpoint_"),
    "WatchTimeGrader": (".preprocessing", "length_power_ bin_edges_ _percentiles"),
}

# Immutable values: the module, and the fields.
VALUES = {
    "AppealPrior": ("._solvers.relevance", "intercept slope typical"),
    "Blend": ("._graded.blend_model", "members weights repeats aim ranker link estimators"),
    "Calibration": (
        "._solvers.heads",
        "grades weights click_scores standardised_clicks predicted_grades",
    ),
    "ClickOverPopularity": ("._weights.weighers", "power floor theta"),
    "ClickSnapshot": (
        "._coclick.clicks",
        "layout item_map context_map positions cells appeal ranks shown item_appeal "
        "context_factors examination intervals rank_effects",
    ),
    "ClickWeights": ("._graded.item_model", "recipe weigher ranker"),
    "Clock": ("._weights.trend", "kind half_life"),
    "EmbeddingSnapshot": (
        "._coclick.snapshots",
        "layout item_map vectors base_rate examination corrects losses item_bias anchor_bias",
    ),
    "Encoding": ("._data.encoding", "numeric means scales categories"),
    "EqualWeights": ("._weights.weighers", ""),
    "Evidence": ("._solvers.evidence", "taste_weight click_weight explained explained_by_taste"),
    "Exposure": ("._weights.exposure", "model user_levels item_levels user_sums item_sums mean"),
    "ExposureEM": ("._solvers.exposure_em", "precision ridge"),
    "ExposureFactorization": ("._solvers.exposure_em", "ranker em mu"),
    "Factorization": ("._solvers.factorization", "ranker weigher terms priors"),
    "Factors": ("._rankers.factors", "users items average_user average_item offsets multipliers"),
    "FittedPrior": ("._solvers.prior", "encoding coef cold offset centers"),
    "GradeScale": ("._solvers.relevance", "mean deviation zero_weight"),
    "Grading": ("._weights.grading", "layout aggregate grader binary clock"),
    "History": ("._data.history", "rows user_map item_map counted n_added"),
    "IdMap": ("._data.ids", "ids sorter"),
    "InversePropensity": ("._weights.weighers", "estimator weighting"),
    "ItemModel": ("._graded.item_model", "clicks relevance aim mix ranker link trend"),
    "ItemWeights": (
        "._rankers.item_weights",
        "weights norms popularity inputs scales pulls multipliers",
    ),
    "Layout": ("._data.table", "positions names n_columns n_matrix_rows"),
    "Link": ("._serving.link", "center scale offset slopes knots"),
    "Mix": ("._graded.item_model", "share sketch faint item_mean item_covariance damping"),
    "Percentiles": (".preprocessing._percentiles", "groups"),
    "Popularity": (".baselines._popularity", "ranker"),
    "PositionBiasSnapshot": ("._coclick.snapshots", "layout examination intervals"),
    "Projection": ("._solvers.mixing", "user_map item_map"),
    "PropensitySnapshot": ("._weights.propensity", "grading user_map item_map exposure"),
    "Ragged": ("._data.ragged", "indptr columns"),
    "Recipe": (
        "._solvers.ease",
        "alpha n_neighbors popularity_ridge activity_power grade_power ips_power",
    ),
    "Relevance": ("._graded.item_model", "head evidence link"),
    "RelevanceHead": (
        "._solvers.relevance",
        "scale users item_moments user_doubt noise spreads appeal_prior priors",
    ),
    "Repeats": ("._graded.repeats", "coefficients horizon weight now item_habits trend"),
    "Snapshot": ("._serving.snapshot", "grading history model link report trend"),
    "SparseMatrix": ("._rankers.item_weights", "indptr columns values"),
    "Standards": ("._solvers.mixing", "item_mean item_covariance faint popularity"),
    "Terms": (
        "._solvers.factorization",
        "unobserved unobserved_power ridge log_loss item_mass item_gram solved_counts user_gram",
    ),
    "TwoHeads": (
        "._solvers.heads",
        "click relevance standards evidence calibration aim projection ranker trend",
    ),
    "WeightedSum": ("._rankers.weighted_sum", "parts weights n_items neighbors_from"),
    "Weighting": ("._weights.weighting", "power zero_weight cap mean grade_power"),
}

MODULES = _PUBLISHERS | {kind: entry[0] for kind, entry in (_WITH_ATTRIBUTES | VALUES).items()}


def class_of(kind: str) -> type:
    """Return the class that a name in a file stands for."""
    if kind not in MODULES:
        raise ValueError(f"it names the class {kind!r}, which is not one of skdebias's")
    return getattr(import_module(MODULES[kind], "skdebias"), kind)


def describe(value: Any, where: str) -> Record:
    """Return the record of an object; `where` names it in an error."""
    kind = type(value).__name__
    if kind not in MODULES or type(value) is not class_of(kind):
        raise TypeError(
            f"Cannot save {where}: {kind} is not one of the classes that skdebias.load will "
            "build. Save the skdebias estimator inside it (best_estimator_, a Pipeline's last "
            "step, or to_local()), or use pickle, joblib or skops for your own classes."
        )
    if kind in VALUES:
        return Record(kind, {name: whole(getattr(value, name)) for name in VALUES[kind][1].split()})
    parameters = {name: getattr(value, name) for name in inspect.signature(type(value)).parameters}
    state = {name: item for name, item in vars(value).items() if name not in _NOT_STORED}
    if kind in _PUBLISHERS:
        fitted = snapshot_of(value) if is_fitted(value) else None
        covered = {} if fitted is None else fitted.attributes()
    else:
        covered = {name: state[name] for name in _WITH_ATTRIBUTES[kind][1].split() if name in state}
        fitted = covered or None
    added = {name: item for name, item in state.items() if name not in parameters | covered}
    return Record(kind, {"parameters": parameters, "fitted": fitted, "added": added})


def build(record: Record) -> Any:
    """Make the object of a record whose fields are already built."""
    kind, fields = record.kind, record.fields
    if kind in VALUES:
        make = getattr(class_of(kind), "restored", class_of(kind))  # which derives further fields
        return make(**{name: fields[name] for name in VALUES[kind][1].split()})
    result, fitted = class_of(kind)(**fields["parameters"]), fields["fitted"]
    vars(result).update(fields["added"])
    if fitted is not None and kind in _PUBLISHERS:
        publish(result, fitted)
    elif fitted is not None:
        vars(result).update({name: fitted[name] for name in _WITH_ATTRIBUTES[kind][1].split()})
    return result
