"""Refuse what is too large, before allocating it."""

import os
import sys
from pathlib import Path

MOST_IDS = 2**31 - 1
_BYTES_PER_ID = 100  # its place in the maps, and its counts and offsets in a fit
_MEMORY_STATUS = Path("/proc/self/statm")


def check_memory(n_rows: int, n_components: int) -> None:
    """Refuse vectors and Gramians that this machine cannot hold."""
    # Fitting holds about three float32 copies of the vectors and a few float64 Gramians.
    needed = 12 * int(n_rows) * int(n_components) + 48 * int(n_components) ** 2
    task = f"Fitting {n_rows:,} vectors of {n_components:,} components"
    check_bytes(needed, task, "Lower n_components, or drop rare ids.")


def check_matrix_shape(shape: tuple[int, ...]) -> None:
    """Refuse a sparse matrix whose rows and columns, empty ones too, are too many to be ids."""
    subject = f"A sparse matrix of shape {' × '.join(f'{size:,}' for size in shape)}"
    advice = (
        "Every row and column is an id, used or not: number them from 0, or pass a table of "
        "pairs, as skdebias.preprocessing.pairs_from_matrix gives."
    )
    if max(shape) > MOST_IDS:
        raise ValueError(f"{subject} exceeds the limit of {MOST_IDS:,} a side. {advice}")
    check_bytes(_BYTES_PER_ID * sum(map(int, shape)), subject, advice)


def check_bytes(needed: int, task: str, advice: str) -> None:
    """Refuse a task that needs more memory than this machine has, or this process may yet take."""
    if sys.platform == "win32":  # it never overcommits, so allocation fails at once
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    available = page * os.sysconf("SC_PHYS_PAGES")
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        taken = int(_MEMORY_STATUS.read_text().split()[0]) if _MEMORY_STATUS.exists() else 0
        available = min(available, limit - page * taken)
    if needed > available:
        raise MemoryError(
            f"{task} needs about {needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{available / 2**30:,.1f} GiB for it. {advice}"
        )
