"""Content keys."""

import hashlib
import json
from typing import Any

import numpy as np


def content_key(*parts: Any) -> str:
    """128 bits of SHA-256 over JSON values, whatever the order of their mappings."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:32]


def array_key(array: np.ndarray) -> str:
    return content_key(array.dtype.str, array.shape, hashlib.sha256(array.tobytes()).hexdigest())
