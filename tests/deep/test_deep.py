"""These need the `deep` extra and two models from Hugging Face: pytest tests/deep"""

import numpy as np
import pytest
import torch
import transformers
from samples import computed, stripe_image

from distbow import DeepPatches, InputError, load_model
from distbow.experiment.job import load_job
from distbow.experiment.train import train_job
from distbow.registry import METHODS
from distbow.store.workspace import Workspace

RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="module")
def picture():
    rng = np.random.default_rng(0)
    return np.dstack([stripe_image(angle, rng, (224, 224)) for angle in (0, 50, 100)])


def save_tiny(folder, seed):
    torch.manual_seed(seed)
    sizes = {"hidden_size": 24, "num_hidden_layers": 1, "num_attention_heads": 2, "patch_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**sizes)).save_pretrained(folder)
    return {"kind": "deep", "model": str(folder), "side": 48}


def unit(values):
    return torch.nn.functional.normalize(values, dim=-1).numpy()


@torch.inference_mode()
def test_dinov2s_tokens_are_those_of_transformers(picture):
    name = DeepPatches.model
    process = transformers.AutoImageProcessor.from_pretrained(name)
    pixels = process(picture, do_resize=False, do_center_crop=False, return_tensors="pt")
    [tokens] = transformers.AutoModel.from_pretrained(name)(**pixels).last_hidden_state
    found = DeepPatches(image_token=True).transform([picture])
    expected = np.hstack([unit(tokens[1:]), unit(tokens[:1]).repeat(256, axis=0)]) / 2**0.5
    np.testing.assert_allclose(found.floats(), expected, atol=1e-3)
    np.testing.assert_allclose(16 * found.positions[[1, 16]], [[1.5, 0.5], [0.5, 1.5]])


@torch.inference_mode()
def test_a_resnets_map_is_that_of_timm(picture):
    import timm

    network = timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()
    mean, spread = (np.float32(network.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = torch.from_numpy((picture / np.float32(255) - mean) / spread).permute(2, 0, 1)
    expected = unit(network.forward_features(pixels[None])[0].flatten(1).T)
    found = DeepPatches(model=RESNET).transform([picture])
    np.testing.assert_allclose(found.floats(), expected, atol=1e-3)


def test_tokens_go_through_every_coder_and_new_weights_are_noticed(run, tmp_path):
    features = save_tiny(tmp_path / "tiny", 0)
    recipes = [{"coding": kind} for kind in METHODS["coding"] if kind != "average"]
    recipes += [{"coding": "average", "codebook.words": 1}, {"classifier": "local_nbnn"}]
    document = run({"features": features}, {"recipes": recipes})
    assert computed(document)["features"] == 36
    assert [np.sum(result["confusion"]) for result in document["results"]] == [36] * len(recipes)
    assert computed(run({"features": features}))["features"] == 0
    assert computed(run({"features": save_tiny(tmp_path / "tiny", 1)}))["features"] == 36


def test_the_shipped_job_trains_a_model(cluster, stripes, workspace, tmp_path):
    small = {"dataset.path": stripes, "features.model": RESNET, "features.side": 64}
    train_job(load_job("deep", small), tmp_path / "m", Workspace(workspace), cluster, False)
    files = sorted(stripes.glob("*/*"))
    assert load_model(tmp_path / "m").score(files, [file.parent.name for file in files]) > 0.9


def test_other_weights_and_missing_models_are_refused(tmp_path, picture):
    pinned = DeepPatches(model=save_tiny(tmp_path / "tiny", 0)["model"], side=48).resolved()
    assert pinned.transform([picture]).values.shape == (pinned.count(9, 9), 24)
    save_tiny(tmp_path / "tiny", 1)
    with pytest.raises(InputError, match=r"not those that features\.digest names"):
        pinned.transform([picture])
    for model, message in [(tmp_path, "lacks config"), (tmp_path / "gone", "not a folder")]:
        with pytest.raises(InputError, match=message):
            DeepPatches(model=str(model)).resolved()
