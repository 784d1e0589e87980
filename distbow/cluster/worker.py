"""Imported by each worker of embedded Ray as it starts, while the driver reads the job."""

import gc
import os
from importlib import import_module
from pathlib import Path

from distbow.cluster.embedded import HOME_VARIABLE

folder, os.environ["HOME"] = Path.home(), os.environ[HOME_VARIABLE]

gc.disable()  # imports make millions of objects, and next to no garbage
for name in ("sklearn.base", "zarr", "cv2", "ray.util.dask"):
    import_module(name)
import_module("numba.core.registry").cpu_target.target_context.refresh()
gc.freeze()
gc.enable()
(folder / f"{os.getpid()}.ready").touch()
