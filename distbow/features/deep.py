"""Patch descriptors from a pretrained network. PyTorch is imported only to run it."""

import hashlib
import json
import math
import threading
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Self

import cv2
import numpy as np
from pydantic import Field
from sklearn.base import clone

from distbow.errors import InputError
from distbow.features.base import Extractor, MaxSide

_FILES = ["config.json", "preprocessor_config.json", "model*.safetensors", "model*.index.json"]
_IMAGENET = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
_LOADING = threading.Lock()  # transformers cannot load a model on two threads at once


class DeepPatches(Extractor):
    """The last layer of a pretrained network: a transformer's patch tokens, or a CNN's map.

    Needs the `deep` extra. Each descriptor is scaled to unit length and kept as float16. Weights
    are read from safetensors files alone, and no code that comes with a model is run.
    """

    max_side: MaxSide = 448
    model: Annotated[
        str, Field(min_length=1, description="A Hugging Face name, or a folder saved from there")
    ] = "facebook/dinov2-small"
    side: Annotated[
        int, Field(ge=32, le=2048, description="The network sees the image as a square this wide")
    ] = 224
    image_token: Annotated[
        bool, Field(description="Append the class token, or a CNN's mean, to every descriptor")
    ] = False
    digest: Annotated[
        str | None,
        Field(description="Of the model's files. It is filled in, and other weights are refused"),
    ] = None

    takes_colour = True
    value_bytes = 2
    uses_gpu = True
    libraries = ("huggingface-hub", "timm", "torch", "transformers")

    def resolved(self) -> Self:
        folder, digest = self._locate()
        model = str(folder) if Path(self.model).expanduser().is_dir() else self.model
        return clone(self).set_params(model=model, digest=digest)

    @property
    def n_features(self) -> int:  # type: ignore[override]
        config = _read(_folder(self.model) / "config.json")
        widths = config.get("hidden_sizes", [config.get("hidden_size", config.get("num_features"))])
        if not widths[-1]:
            raise InputError(f"features.model: {self.model} is not a plain image network")
        return int(widths[-1]) * (2 if self.image_token else 1)

    def count(self, height: int, width: int) -> int:
        stride = _read(_folder(self.model) / "config.json").get("patch_size")
        return (self.side // (stride if isinstance(stride, int) else 32)) ** 2

    def prepare(self) -> None:
        with _LOADING:
            _network(*self._locate())

    def describe(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        how = cv2.INTER_AREA if min(image.shape[:2]) >= self.side else cv2.INTER_CUBIC
        square = cv2.resize(image, (self.side, self.side), interpolation=how)
        self.prepare()
        layer = _network(*self._locate())(square)
        if layer.ndim == 3:
            layer = layer.reshape(len(layer), -1).T
        grid = math.isqrt(len(layer))
        patches = layer[-(grid**2) :]  # class and register tokens come first
        whole = layer[0] if len(layer) > len(patches) else patches.mean(axis=0)
        values = _unit(patches)
        if self.image_token:
            values = _unit(np.hstack([values, np.broadcast_to(_unit(whole), values.shape)]))
        centres = (np.arange(grid, dtype=np.float32) + 0.5) / grid
        return values.astype(np.float16), np.stack(np.meshgrid(centres, centres), -1).reshape(-1, 2)

    def _locate(self) -> tuple[Path, str]:
        folder = _folder(self.model)
        files = sorted(file for pattern in _FILES for file in folder.glob(pattern))
        digest = _digest(tuple((file, file.stat().st_mtime_ns) for file in files))
        if self.digest not in (None, digest):
            raise InputError(
                f"the files of {self.model} are not those that features.digest names: restore "
                "them, or run or train again with features.digest=null"
            )
        return folder, digest


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def _read(file: Path) -> dict[str, Any]:
    return dict(json.loads(file.read_bytes())) if file.exists() else {}


def _folder(model: str) -> Path:
    if not all(map(find_spec, ("torch", "transformers"))):
        raise InputError(
            "deep features need the `deep` extra: in the checkout, pip install '.[deep]'"
        )
    folder = Path(model).expanduser()
    folder = folder.resolve() if folder.is_dir() else _download(model)
    if not _is_whole(folder):
        raise InputError(f"features.model: {model} lacks config.json or model.safetensors")
    return folder


def _is_whole(folder: Path) -> bool:
    return (folder / "config.json").exists() and any(folder.glob("model*.safetensors"))


@cache
def _download(name: str) -> Path:
    """The hub is asked only for a model that this machine does not have yet."""
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    try:
        config = try_to_load_from_cache(name, "config.json")
        if isinstance(config, str) and _is_whole(Path(config).parent):
            return Path(config).parent
        return Path(snapshot_download(name, allow_patterns=_FILES))
    except (OSError, ValueError) as error:
        raise InputError(
            f"features.model: {name} is not a folder on this machine, and Hugging Face did not "
            f"give it: {str(error).strip().splitlines()[0]}"
        ) from None


@cache
def _digest(files: tuple[tuple[Path, int], ...]) -> str:
    total = hashlib.sha256()
    for file, _ in files:
        with file.open("rb") as stream:
            total.update(hashlib.file_digest(stream, "sha256").digest())
    return f"sha256:{total.hexdigest()[:32]}"


@cache
def _network(folder: Path, digest: str) -> Any:
    """From an RGB image to the last layer, (tokens, width) or (width, rows, columns)."""
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    options: Any = {"use_safetensors": True, "trust_remote_code": False, "dtype": torch.float32}
    try:
        network = transformers.AutoModel.from_pretrained(folder, **options).to(device).eval()
    except Exception as error:  # transformers, timm and safetensors each have their own errors
        raise InputError(f"features.model: {folder} cannot be loaded: {error}") from None
    given = _read(folder / "preprocessor_config.json")
    timm = _read(folder / "config.json").get("pretrained_cfg", {})
    mean, spread = (
        np.float32(given.get(f"image_{name}", timm.get(name, usual)))
        for name, usual in zip(("mean", "std"), _IMAGENET, strict=True)
    )

    @torch.inference_mode()
    def last_layer(image: np.ndarray) -> np.ndarray:
        pixels = torch.from_numpy((image - mean) / spread).permute(2, 0, 1)[None].to(device)
        try:
            return network(pixel_values=pixels).last_hidden_state[0].cpu().numpy()
        except (AssertionError, TypeError, ValueError) as error:
            raise InputError(f"features.model cannot describe this square: {error}") from None

    return last_layer
