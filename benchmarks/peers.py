"""Other libraries' models as scikit-learn estimators over (user, item) rows of small integers."""

import contextlib
import io

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from threadpoolctl import threadpool_limits


class Peer(BaseEstimator):
    """Ids index the factors directly, so `shape` must cover every id."""

    def fit(self, X, y=None, **features):
        y = np.ones(len(X)) if y is None else y
        rows = X["user"].to_numpy(), X["item"].to_numpy()
        matrix = sparse.csr_matrix((np.asarray(y, np.float32), rows), shape=self.shape)
        with threadpool_limits(1, "blas"), contextlib.redirect_stdout(io.StringIO()):
            self.user_factors_, self.item_factors_ = self._factorise(matrix, **features)
        return self

    def predict(self, X):
        return np.sum(self.user_factors_[X["user"]] * self.item_factors_[X["item"]], axis=1)


class Chance(Peer):
    """A random order for each user."""

    def __init__(self, shape):
        self.shape = shape

    def _factorise(self, matrix):
        rng = np.random.default_rng(0)
        return [rng.normal(size=(size, 64)) for size in self.shape]


class ItemMean(Peer):
    """Each item's mean grade, shrunk toward the overall mean by five clicks."""

    def __init__(self, shape):
        self.shape = shape

    def _factorise(self, matrix):
        sums, counts = np.ravel(matrix.sum(axis=0)), matrix.getnnz(axis=0)
        return np.ones((self.shape[0], 1)), ((sums + 5 * matrix.data.mean()) / (counts + 5))[
            :, None
        ]


class ImplicitALS(Peer):
    """The defaults are implicit's own."""

    GRID = tuple(
        {"factors": [16, 64], "regularization": [ridge], "alpha": [alpha]}
        for ridge, alpha in [
            (1, 1),
            (10, 1),
            (10, 3),
            (30, 3),
            (3, 10),
            (30, 10),
            (100, 10),
            (60, 30),
            (200, 30),
            (100, 100),
            (300, 100),
            (300, 300),
        ]
    )

    def __init__(self, shape, factors=100, regularization=0.01, alpha=1.0, iterations=15):
        self.shape, self.factors, self.regularization = shape, factors, regularization
        self.alpha, self.iterations = alpha, iterations

    def _factorise(self, matrix):
        from implicit.cpu.als import AlternatingLeastSquares

        options = {name: value for name, value in self.get_params().items() if name != "shape"}
        self.model_ = AlternatingLeastSquares(random_state=0, num_threads=2, **options)
        self.model_.fit(matrix, show_progress=False)
        return self.model_.user_factors, self.model_.item_factors


class IrspackALS(Peer):
    """The defaults are irspack's own."""

    def __init__(self, shape, n_components=20, alpha0=0.0, reg=1e-3, iterations=16):
        self.shape, self.n_components, self.alpha0 = shape, n_components, alpha0
        self.reg, self.iterations = reg, iterations

    def _factorise(self, matrix):
        from irspack import IALSRecommender

        model = IALSRecommender(
            matrix,
            self.n_components,
            self.alpha0,
            self.reg,
            train_epochs=self.iterations,
            n_threads=2,
        ).learn()
        return model.get_user_embedding(), model.get_item_embedding()


class LightFMWARP(Peer):
    """Grades are sample weights. Features come beside ids."""

    GRID = ({"no_components": [10, 64], "ridge": [0, 1e-3, 1e-2, 3e-2], "iterations": [3, 10, 30]},)

    def __init__(self, shape, no_components=10, ridge=0.0, iterations=10):
        self.shape, self.no_components = shape, no_components
        self.ridge, self.iterations = ridge, iterations

    def _factorise(self, matrix, user_features=None, item_features=None):
        from lightfm import LightFM

        sides = [self._design(table) for table in (user_features, item_features)]
        model = LightFM(
            self.no_components,
            loss="warp",
            user_alpha=self.ridge,
            item_alpha=self.ridge,
            random_state=0,
        )
        entries = matrix.tocoo()
        model.fit(entries, *sides, entries, epochs=self.iterations)
        users = model.get_user_representations(sides[0])[1]
        biases, items = model.get_item_representations(sides[1])
        return np.c_[users, np.ones(len(users), np.float32)], np.c_[items, biases]

    def _design(self, table):
        if table is None:
            return None
        blocks = [sparse.csr_matrix(table.to_numpy()), sparse.eye(len(table))]
        return sparse.hstack(blocks, "csr", np.float32)


class ItemPeer(BaseEstimator):
    """A peer whose scores are the users' rows times a matrix of item weights."""

    def fit(self, X, y=None):
        y = y if self.graded and y is not None else np.ones(len(X))
        rows = X["user"].to_numpy(), X["item"].to_numpy()
        self.matrix_ = sparse.csr_matrix((np.asarray(y, np.float32), rows), shape=self.shape)
        self.weights_ = self._weights(self.matrix_)
        return self

    def scores(self, users):
        scores = self.matrix_[users] @ self.weights_
        return scores.toarray() if sparse.issparse(scores) else scores


class DenseEASE(ItemPeer):
    """Steck's closed form. With fewer users than items, the smaller matrix is inverted."""

    GRID = ({"ridge": [5, 30, 150, 600], "graded": [False, True]},)

    def __init__(self, shape, ridge=150, graded=False):
        self.shape, self.ridge, self.graded = shape, ridge, graded

    def _weights(self, X):
        n_users, n_items = X.shape
        if n_items <= n_users:
            P = np.linalg.inv((X.T @ X).toarray() + self.ridge * np.eye(n_items, dtype="f4"))
        else:
            inner = np.linalg.inv((X @ X.T).toarray() + self.ridge * np.eye(n_users, dtype="f4"))
            P = -(X.T @ (inner @ X))
            P[np.diag_indices(n_items)] += 1
        P /= -np.diag(P).copy()
        np.fill_diagonal(P, 0)
        return P


class RP3beta(ItemPeer):
    """irspack's random walk, keeping 200 neighbours."""

    GRID = ({"alpha": [0.5, 1], "beta": [0, 0.2, 0.4, 0.6], "graded": [False, True]},)

    def __init__(self, shape, alpha=1.0, beta=0.6, graded=False):
        self.shape, self.alpha, self.beta, self.graded = shape, alpha, beta, graded

    def _weights(self, X):
        from irspack import RP3betaRecommender

        return RP3betaRecommender(X, self.alpha, self.beta, top_k=200, n_threads=2).learn().W
