"""What scikit-learn asks of a scorer that takes `sample_weight`."""

from typing import Self

from sklearn import get_config
from sklearn.utils.metadata_routing import MetadataRequest


class WeightedScorer:
    """Under metadata routing, it gets weights only after `set_score_request`."""

    def set_score_request(self, *, sample_weight: bool | str | None) -> Self:
        """Say whether metadata routing should pass `sample_weight`, or name its alias."""
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError(
                "set_score_request needs sklearn.set_config(enable_metadata_routing=True)."
            )
        request = MetadataRequest(owner=type(self).__name__)
        request.score.add_request(param="sample_weight", alias=sample_weight)
        vars(self)["_request"] = request  # the scorers are otherwise frozen
        return self

    def get_metadata_routing(self) -> MetadataRequest:
        """Return what has been requested."""
        return vars(self).get("_request", MetadataRequest(owner=type(self).__name__))

    def _accept_sample_weight(self) -> bool:
        """Without routing, searches ask this of every scorer in a dict."""
        return True
