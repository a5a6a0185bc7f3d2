"""The present format: every kind of object that a file may hold, and its fields.

Stored names are part of the format, and these tables map them to Python names, which are free to
change. An estimator is stored under its public name, as its parameters and its fitted state. It is
rebuilt by its constructor, so a parameter that a file lacks gets its default.
Attributes that others have added to it, as scikit-learn's ``set_output`` does, come along.
"""

import inspect
from importlib import import_module
from typing import Any

from .._data.patched import whole
from .._state import SNAPSHOT, is_fitted, publish, snapshot_of
from .codec import Record

VERSION = 4
# The snapshot has a field of its own. The others serve only a search, or a fit in this process.
_NOT_STORED = SNAPSHOT, "_metadata_request", "fit_callback"

# Estimators whose fitted state is a snapshot, by module.
_PUBLISHERS = {
    "BlendedRecommender": "skdebias",
    "GradedIPSEASE": "skdebias",
    "ClickModel": "skdebias",
    "CoClickEmbedding": "skdebias",
    "PositionBiasEstimator": "skdebias",
    "GradedIPSMF": "skdebias",
    "GradedIPSMFCV": "skdebias",
    "PropensityEstimator": "skdebias",
    "SequentialRecommender": "skdebias",
    "ExpoMF": "skdebias.baselines",
    "ItemPop": "skdebias.baselines",
    "NaiveMF": "skdebias.baselines",
    "RelMF": "skdebias.baselines",
}

# Other classes with parameters: the module, and the attributes that `fit` sets.
_WITH_ATTRIBUTES = {
    "EventGrader": ("skdebias.preprocessing", "grades_"),
    "FrozenEstimator": ("sklearn.frozen", ""),
    "ImplicitAdapter": ("skdebias.compat", "estimator_"),
    "ImpressionGrader": ("skdebias.preprocessing", "examination_ rate_"),
    "PairKFold": ("skdebias.model_selection", ""),
    "QuantileGrader": ("skdebias.preprocessing", "_users _percentiles _everyone"),
    "RatingGrader": ("skdebias.preprocessing", "max_rating_"),
    "SaturatingGrader": ("skdebias.preprocessing", "midpoint_"),
    "WatchTimeGrader": ("skdebias.preprocessing", "length_power_ bin_edges_ _percentiles"),
}

# Immutable values by stored name: "module:class", and the fields. A field that is written
# "stored=python" has another name in the code than in the file.
VALUES = {
    "AppealPrior": (
        "._solvers.relevance.head:ItemBiasPrior",
        "intercept slope typical=mean_log_count",
    ),
    "Blend": (
        "._models.blend:Blend",
        "members weights repeats estimators scales visit_weights relevance_weights",
    ),
    "Calibrated": ("._models.calibrated:Calibrated", "model link"),
    "Calibration": (
        "._models.two_heads.projected:HeldOutScores",
        "grades weights click_scores standardised_clicks predicted_grades",
    ),
    "ClickOverPopularity": ("._weights.weighers:ClickOverPopularity", "power floor theta"),
    "ClickSnapshot": (
        "._click_model.snapshot:ClickSnapshot",
        "layout item_map context_map positions cells appeal ranks shown item_appeal "
        "context_factors examination intervals rank_effects evidence state_factors",
    ),
    "ClickWeights": ("._models.item_model:ItemModel", "weigher ranker recipe=parameters"),
    "ClickEvidence": (
        "._click_model.evidence:ClickEvidence",
        "clicks examined variances position_appeal strength",
    ),
    "Clock": ("._weights.trend:Clock", "kind half_life chosen_on in_baskets"),
    "EmbeddingSnapshot": (
        "._coclick.snapshot:EmbeddingSnapshot",
        "layout item_map vectors base_rate examination corrects losses item_bias anchor_bias "
        "bonuses",
    ),
    "Encoding": ("._data.encoding:Encoding", "numeric means scales categories words usual_lengths"),
    "EqualWeights": ("._weights.weighers:EqualWeights", ""),
    "Evidence": (
        "._models.two_heads.evidence:Evidence",
        "taste_weight=interaction_weight click_weight explained "
        "explained_by_taste=explained_by_interaction measured_aim",
    ),
    "ExpoMFParameters": (
        ".baselines._expomf:ExpoMFParameters",
        "n_components alpha precision initial_exposure max_iter seed",
    ),
    "Exposure": (
        "._weights.exposure:Exposure",
        "model user_levels item_levels user_sums item_sums mean",
    ),
    "ExposureEM": ("._solvers.exposure_em:ExposureEM", "precision ridge"),
    "ExposureFactorization": (
        ".baselines._expomf:ExposureFactorization",
        "ranker em mu parameters losses",
    ),
    "Factorization": (
        "._models.factorization:Factorization",
        "ranker weigher terms=equations priors",
    ),
    "Factors": (
        "._rankers.factors:Factors",
        "users items average_user average_item offsets multipliers",
    ),
    "FittedPrior": ("._solvers.feature_prior:FittedPrior", "encoding coef cold offset centers"),
    "GradeScale": ("._solvers.relevance.head:GradeScale", "mean deviation zero_weight"),
    "Grading": ("._weights.grading:Grading", "layout aggregate grader binary clock"),
    "History": ("._data.history:History", "rows user_map item_map counted n_added"),
    "IdMap": ("._data.ids:IdMap", "ids sorter"),
    "InversePropensity": ("._weights.weighers:InversePropensity", "estimator weighting"),
    "ItemWeights": (
        "._rankers.item_weights:ItemWeights",
        "weights norms popularity inputs scales pulls=popularity_weights multipliers",
    ),
    "Layout": ("._data.table:Layout", "positions names n_columns n_matrix_rows optional"),
    "Link": ("._models.link:Link", "center scale offset slopes knots"),
    "Percentiles": (".preprocessing._percentiles:Percentiles", "groups"),
    "Popularity": (".baselines._popularity:Popularity", "ranker"),
    "PositionBiasSnapshot": (
        "._position.estimator:PositionBiasSnapshot",
        "layout examination intervals",
    ),
    "Projection": ("._models.two_heads.projected:Projection", "user_map item_map"),
    "PropensitySnapshot": (
        "._weights.propensity:PropensitySnapshot",
        "grading user_map item_map exposure",
    ),
    "Ragged": ("._data.ragged:Ragged", "indptr columns"),
    "Recipe": (
        "._solvers.item_weights.ease:EASEParameters",
        "alpha n_neighbors popularity_ridge activity_power grade_power ips_power",
    ),
    "RelevanceHead": (
        "._solvers.relevance.head:RelevanceHead",
        "scale users=user_means item_moments user_doubt=user_covariance noise "
        "spreads=prior_covariances appeal_prior=item_bias_prior priors=feature_priors",
    ),
    "Repeats": (
        "._models.repeats:Repeats",
        "coefficients horizon weight now item_habits=item_repeat_rates trend",
    ),
    "Scaling": (
        "._solvers.item_weights.transitions:Scaling",
        "of_sources of_targets repeat_weight",
    ),
    "Sketch": ("._models.two_heads.summed:Sketch", "vectors standardizer"),
    "Snapshot": ("._models.snapshot:Snapshot", "grading history model report n_fitted_rows"),
    "SparseMatrix": ("._data.ragged:SparseMatrix", "indptr columns values"),
    "Standards": (
        "._models.two_heads.mixing:Standardizer",
        "item_mean item_covariance faint=deviation_floor popularity=mean_user",
    ),
    "SummedHeads": (
        "._models.two_heads.summed:SummedHeads",
        "clicks relevance evidence ranker aim mix trend grade_link",
    ),
    "Terms": (
        "._solvers.mf.normal_equations:NormalEquations",
        "unobserved unobserved_power ridge log_loss item_mass item_gram solved_counts user_gram",
    ),
    "TransitionParameters": (
        "._solvers.item_weights.transitions:TransitionParameters",
        "memory reach backward popularity_power repeat_weight grade_power ips_power",
    ),
    "Transitions": (
        "._models.transitions:Transitions",
        "weigher ranker parameters scaling takes_trend",
    ),
    "Trended": ("._models.trended:Trended", "model trend"),
    "TwoHeads": (
        "._models.two_heads.projected:ProjectedHeads",
        "click=clicks relevance evidence ranker aim projection=mix trend "
        "standards=standardizer calibration=held_out",
    ),
    "WeightedSum": (
        "._rankers.weighted_sum:WeightedSum",
        "parts weights n_items neighbors_from untrended",
    ),
    "Weighting": ("._weights.weighting:Weighting", "power zero_weight cap mean grade_power"),
}

# Every stored name, and the "module:class" that it stands for.
CLASSES = {
    **{kind: f"{module}:{kind}" for kind, module in _PUBLISHERS.items()},
    **{kind: f"{module}:{kind}" for kind, (module, _) in _WITH_ATTRIBUTES.items()},
    **{kind: place for kind, (place, _) in VALUES.items()},
}
_KINDS_BY_CLASS_NAME = {place.partition(":")[2]: kind for kind, place in CLASSES.items()}


def class_of(kind: str) -> type:
    """Return the class that a name in a file stands for."""
    if kind not in CLASSES:
        raise ValueError(f"it names the class {kind!r}, which is not one of skdebias's")
    module, name = CLASSES[kind].split(":")
    return getattr(import_module(module, "skdebias"), name)


def fields_of(kind: str) -> dict[str, str]:
    """Return the Python name of each stored field of one of the `VALUES`."""
    return {field.split("=")[0]: field.split("=")[-1] for field in VALUES[kind][1].split()}


def describe(value: Any, where: str) -> Record:
    """Return the record of an object; `where` names it in an error."""
    kind = _KINDS_BY_CLASS_NAME.get(type(value).__name__)
    if kind is None or type(value) is not class_of(kind):
        raise TypeError(
            f"Cannot save {where}: {type(value).__name__} is not one of the classes that "
            "skdebias.load will build. Save the skdebias estimator inside it (best_estimator_, a "
            "Pipeline's last step, or to_local()), or use pickle, joblib or skops for your own "
            "classes."
        )
    if kind in VALUES:
        fields = {stored: whole(getattr(value, name)) for stored, name in fields_of(kind).items()}
        return Record(kind, fields)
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
        return make(**{name: fields[stored] for stored, name in fields_of(kind).items()})
    result, fitted = class_of(kind)(**fields["parameters"]), fields["fitted"]
    vars(result).update(fields["added"])
    if fitted is not None and kind in _PUBLISHERS:
        publish(result, fitted)
    elif fitted is not None:
        vars(result).update({name: fitted[name] for name in _WITH_ATTRIBUTES[kind][1].split()})
    return result
