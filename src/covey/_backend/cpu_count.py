"""The number of CPUs that this process may use, given its affinity and a container's quota."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path


def count_usable_cpus() -> int:
    """Return the CPU count. `joblib.cpu_count` is similar, but importing it would slow every command."""
    n_cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(n_cpus, read_cpu_quota() or n_cpus)


@cache
def read_cpu_quota(root: Path = Path("/")) -> int | None:
    """Return the lowest quota of this process's cgroups and their ancestors, in CPUs rounded up, or None."""
    try:
        memberships = (root / "proc/self/cgroup").read_text(errors="replace").splitlines()
    except OSError:  # Not Linux.
        return None
    quotas = []
    for membership in memberships:
        _, controllers, group_path = membership.split(":", 2)
        if not controllers:  # cgroup v2
            mount = root / "sys/fs/cgroup"
            file_names = ["cpu.max"]
        elif "cpu" in controllers.split(","):  # cgroup v1
            mount = root / "sys/fs/cgroup/cpu"
            file_names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        # A container may have its own group mounted as the root, so that only the last ancestor exists.
        group = Path(group_path.lstrip("/"))
        for directory in group, *group.parents:
            with suppress(OSError, ValueError):  # No quota is "max" in v2, and -1 in v1.
                text = " ".join((mount / directory / name).read_text() for name in file_names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return min(quotas, default=None)
