"""Solve one side's rows against the other side: ALS, fold-in and `partial_fit` all come here."""

from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise

import numpy as np

from ..._algebra import pair_scores, project
from ..._data.patched import Vectors, whole
from ..._kernels.als import solve_rows
from ..._kernels.simd import padded, padded_zeros, width_hint
from ..._threads import SERIAL, Workers
from .objective import SparseRows, working_targets

NO_CENTERS = np.empty((0, 0), dtype=np.float32)
_ENTRIES_PER_TASK = 1 << 14
_LOG_LOSS_ROUNDS = 20


@dataclass(frozen=True)
class FixedSide:
    """The vectors that stay fixed, their masses and weighted Gramian, and the loss's settings."""

    vectors: Vectors
    mass: np.ndarray
    gram: np.ndarray
    unobserved: float
    ridge: float
    log_loss: bool = False

    def solve(
        self,
        rows: SparseRows,
        mass: np.ndarray,
        *,
        start: np.ndarray | None = None,
        centers: np.ndarray | None = None,
        n_steps: int | None = None,
        workers: Workers = SERIAL,
    ) -> np.ndarray:
        """Return each row's best vector, padded; `n_steps` settles for that many CG steps."""
        spectrum, rotation = _eigenbasis(self.gram.astype(np.float64).tobytes(), len(self.gram))
        other, other_mass = self.vectors, self.mass
        if len(rows.columns) < len(other):  # rotate only the vectors that are needed
            other, other_mass = other[rows.columns], other_mass[rows.columns]
            rows = rows._replace(columns=np.arange(len(other), dtype=np.int32))
        rotated = FixedSide(
            project(whole(other), rotation, workers),
            other_mass,
            np.diag(spectrum.clip(0)),
            self.unobserved,
            self.ridge,
            self.log_loss,
        )
        start = np.zeros((len(mass), len(rotation)), np.float32) if start is None else start
        vectors = project(start, rotation, workers)
        centers = None if centers is None else project(centers, rotation, workers)
        for _ in range(_LOG_LOSS_ROUNDS if self.log_loss and n_steps is None else 1):
            rotated.improve(rows, mass, vectors, centers, n_steps or 2 * len(rotation), workers)
        return project(vectors, rotation.T, workers)

    def improve(
        self,
        rows: SparseRows,
        mass: np.ndarray,
        vectors: np.ndarray,
        centers: np.ndarray | None,
        n_steps: int,
        workers: Workers,
    ) -> None:
        """Take CG steps in place. The Gramian must be diagonal, and all vectors padded."""
        (indptr, columns, weights, targets), others = rows, whole(self.vectors)
        if self.log_loss:
            owners = np.arange(len(vectors), dtype=np.int32).repeat(np.diff(indptr))
            scores = pair_scores(vectors, others, owners, columns, workers)
            targets = working_targets(targets, scores)
        spectrum = padded(np.diag(self.gram)[None])
        unclicked, ridge = ((x * mass).astype(np.float32) for x in (self.unobserved, self.ridge))

        def solve_part(part: slice) -> None:
            solve_rows(
                indptr[part.start : part.stop + 1],
                (columns, weights, targets),
                others,
                self.mass,
                spectrum,
                unclicked[part],
                ridge[part],
                NO_CENTERS if centers is None else centers[part],
                n_steps,
                vectors[part],
                padded_zeros(5, vectors.shape[1]),
                width_hint(vectors),
            )

        workers.map(solve_part, tasks_of(indptr))


def tasks_of(indptr: np.ndarray) -> list[slice]:
    """Cut CSR rows into runs with about as many entries each."""
    cuts = indptr.searchsorted(np.arange(_ENTRIES_PER_TASK, indptr[-1], _ENTRIES_PER_TASK))
    return [slice(*ends) for ends in pairwise(sorted({0, *cuts.tolist(), len(indptr) - 1}))]


@lru_cache(maxsize=4)
def _eigenbasis(gram: bytes, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Diagonalise a Gramian. It takes longer than solving one user does, so it is remembered."""
    return np.linalg.eigh(np.frombuffer(gram).reshape(size, size))
