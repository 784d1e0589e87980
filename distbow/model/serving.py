"""A model as MLflow's `python_function` flavour."""

import os
from typing import Any

import pandas as pd

from distbow.model.file import load_model


class _Served:
    def __init__(self, path: str) -> None:
        self._model = load_model(path, os.environ.get("DISTBOW_TRUST", "").split(","))

    def predict(self, request: pd.DataFrame, params: Any = None) -> pd.DataFrame:
        """Takes the bytes of image files, and never paths: a caller may not read the server's."""
        images = list(map(bytes, request["image"]))
        classes, shares = self._model.classes_, self._model.predict_proba(images)
        scores = [dict(zip(map(str, classes), row, strict=True)) for row in shares.tolist()]
        return pd.DataFrame({"label": classes[shares.argmax(axis=1)], "scores": scores})


def _load_pyfunc(path: str) -> _Served:
    return _Served(path)
