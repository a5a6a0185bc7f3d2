"""Held-out clicks against every family of peers, each tuned on the test data itself."""

from peers import DenseEASE, ImplicitALS, RP3beta
from protocols import baskets, kuairec, lastfm, show
from sklearn.model_selection import ParameterGrid

from skdebias import BlendedRecommender, GradedIPSEASE, GradedIPSMF

PEERS = DenseEASE, RP3beta, ImplicitALS
OURS = {
    "GradedIPSMF": GradedIPSMF(),
    "GradedIPSEASE": GradedIPSEASE(),
    "GradedIPSEASE, sparse": GradedIPSEASE(n_neighbors=100),
    "BlendedRecommender": BlendedRecommender(),
}


def compare(task):
    def ndcg(model):
        return task.ndcg(model.fit(task.X, task.y))

    row = {
        peer.__name__: max(ndcg(peer(task.shape, **p)) for p in ParameterGrid(list(peer.GRID)))
        for peer in PEERS
    }
    return row | {
        name: ndcg(m.set_params(aim="clicks", random_state=0)) for name, m in OURS.items()
    }


if __name__ == "__main__":
    tasks = {"Last.fm": lastfm(), "KuaiRec": kuairec(), "Baskets": baskets()}
    show("NDCG@10", {name: compare(task) for name, task in tasks.items()})
