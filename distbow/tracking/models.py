"""A trained model as an MLflow model."""

import tempfile
import warnings
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import distbow
from distbow.tracking.tracker import Tracker

# The model carries its own copy of distbow, so that serving installs public libraries alone.
_SERVING = (
    "charset-normalizer faiss-cpu joblib lazy-loader mlflow numba numpy opencv-python-headless "
    "pandas pillow pydantic scikit-learn scipy threadpoolctl tqdm"
)


def log_model(
    tracker: Tracker,
    name: str,
    key: str,
    params: Mapping[str, Any],
    accuracy: float,
    file: Path,
    libraries: Sequence[str],
) -> str | None:
    """The id of the run that holds the model, as its artifact `model`."""

    def log(experiment: str, tags: Mapping[str, str]) -> str:
        metrics = {"held_out_accuracy": accuracy}
        run_id = tracker.start_run(experiment, f"model {file.name}", tags, params, metrics, {})
        with tempfile.TemporaryDirectory() as folder:
            _save_flavour(file, Path(folder) / "model", [*_SERVING.split(), *libraries])
            tracker.client.log_artifacts(run_id, folder)
        return run_id

    return tracker.log_once(name, key, log)


def _save_flavour(file: Path, folder: Path, libraries: Sequence[str]) -> None:
    import mlflow.pyfunc
    from mlflow.models import ModelSignature
    from mlflow.types import ColSpec, Schema

    warnings.filterwarnings("ignore", ".*An input example was not provided")
    mlflow.pyfunc.save_model(
        folder,
        loader_module="distbow.model.serving",
        data_path=str(file),
        code_paths=[str(Path(distbow.__file__).parent)],
        pip_requirements=[f"{library}=={version(library)}" for library in libraries],
        signature=ModelSignature(Schema([ColSpec("binary", "image")])),
    )
