"""The cores and memory that this process may use, under a container or Slurm too."""

import os
from pathlib import Path

import psutil

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def allotted_cpus() -> int:
    from joblib import cpu_count  # it heeds affinity and container quotas

    return min(int(cpu_count()), int(os.environ.get("SLURM_CPUS_PER_TASK") or 1 << 30))


def allotted_bytes() -> int:
    limits = [psutil.virtual_memory().total]
    for file in map(Path, _CGROUP_LIMITS):
        if file.exists() and (limit := file.read_text().strip()).isdigit():
            limits.append(int(limit))
    limits.append(int(os.environ.get("SLURM_MEM_PER_NODE") or 0) << 20)
    limits.append(allotted_cpus() * int(os.environ.get("SLURM_MEM_PER_CPU") or 0) << 20)
    return min(limit for limit in limits if limit)
