"""Refuse what is too large, before allocating it."""

import os
import sys
from pathlib import Path

MOST_IDS = 2**31 - 1
_UNCHECKED_BYTES = 1 << 20
_BYTES_PER_ID = 100  # its place in the maps, and its counts and offsets in a fit
_MEMORY_STATUS, _OWN_CGROUPS = Path("/proc/self/statm"), Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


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
    """Refuse a task that needs more memory than the machine, container or process has left."""
    # Windows never overcommits, so there an allocation fails at once.
    if sys.platform == "win32" or needed < _UNCHECKED_BYTES:
        return
    import resource

    page = os.sysconf("SC_PAGE_SIZE")
    status = _MEMORY_STATUS.read_text().split() if _MEMORY_STATUS.exists() else ["0"] * 3
    mapped, resident, from_files = (page * int(count) for count in status[:3])
    available = min([page * os.sysconf("SC_PHYS_PAGES"), *_cgroup_limits()])
    available -= resident - from_files
    if (limit := resource.getrlimit(resource.RLIMIT_AS)[0]) != resource.RLIM_INFINITY:
        available = min(available, limit - mapped)
    if needed > available:
        raise MemoryError(
            f"{task} needs about {needed / 2**30:,.1f} GiB of memory, and this machine has "
            f"{available / 2**30:,.1f} GiB for it. {advice}"
        )


def _cgroup_limits() -> list[int]:
    """Return the memory limits of this process's control group, and of those around it."""
    files = []
    for line in _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []:
        _, controllers, place = line.split(":", 2)
        own = Path(place.lstrip("/"))
        for group in own, *own.parents:
            if not controllers:  # version 2
                files.append(_CGROUP_ROOT / group / "memory.max")
            elif "memory" in controllers.split(","):
                files.append(_CGROUP_ROOT / "memory" / group / "memory.limit_in_bytes")
    limits = (file.read_text().strip() for file in files if os.access(file, os.R_OK))
    return [int(limit) for limit in limits if limit != "max"]
