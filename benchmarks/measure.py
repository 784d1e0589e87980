"""What the benchmarks share: fair BLAS settings, and timing a whole process with its children."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import psutil

SHARED = Path(__file__).resolve().parents[2] / "shared"
SCENE15 = SHARED / "data" / "scene15"
BASELINE = SHARED / "peer" / "baseline.py"

# The OpenBLAS inside faiss and SPAMS can fall back to a very old kernel, which would flatter us.
CORE = "SkylakeX" if "avx512f" in Path("/proc/cpuinfo").read_text() else "Haswell"
if os.environ.get("AVX2_ONLY"):
    CORE = "Haswell"
    os.environ.update(
        NUMBA_CPU_NAME="haswell",
        NUMBA_CPU_FEATURES="+avx2,+fma,+bmi,+popcnt",
        FAISS_SIMD_LEVEL="AVX2",
    )
os.environ["OPENBLAS_CORETYPE"] = CORE
os.environ.pop("OPENBLAS_L2_SIZE", None)


def best_of(repeats: int, work: Callable[[], Any]) -> tuple[float, Any]:
    """The least wall time, and the last result."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        times.append(time.perf_counter() - start)
    return min(times), result


class Process(NamedTuple):
    seconds: float
    peak_gb: float
    output: str

    @property
    def document(self) -> Any:
        return json.loads(self.output)


def timed(command: list[Any], memory: bool = False) -> Process:
    """Memory is the largest sum of proportional set sizes. Sampling it costs a few percent."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as log:
        start, peak = time.perf_counter(), 0
        process = psutil.Popen(list(map(str, command)), stdout=output, stderr=log)
        while memory and process.poll() is None:
            with contextlib.suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            with contextlib.suppress(psutil.TimeoutExpired):
                process.wait(1.5)
        status, seconds = process.wait(), time.perf_counter() - start
        output.seek(0)
        log.seek(0)
        if status:
            raise subprocess.SubprocessError(log.read()[-2000:])
        return Process(round(seconds, 2), round(peak / 1e9, 2), output.read())


def distbow(*arguments: Any, memory: bool = False) -> Process:
    return timed([sys.executable, "-P", "-m", "distbow", *arguments], memory)


def show(name: str, **figures: Any) -> None:
    rounded = {k: float(f"{v:.4g}") if isinstance(v, float) else v for k, v in figures.items()}
    print(json.dumps({"benchmark": name, **rounded}), flush=True)


def run_named(*benchmarks: Callable[[], None]) -> None:
    """Those named on the command line, or all."""
    by_name = {benchmark.__name__: benchmark for benchmark in benchmarks}
    for name in sys.argv[1:] or by_name:
        by_name[name]()
