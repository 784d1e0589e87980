import base64
import json
import os
import sys

import requests
from integration.services import Server, answers, free_port
from samples import distbow

from distbow.store.workspace import Workspace
from distbow.tracking.database import tracking_uri


def test_mlflow_serves_a_model_trained_from_a_run(environment, stripes, workspace, tmp_path):
    where = ["--workspace", workspace, "--json"]
    ran = distbow(
        "run", stripes, "codebook.words=16", "coding.kind=plc", "protocol.splits=1", *where
    )
    run_id = json.loads(ran.stdout)["results"][0]["run_id"]
    done = distbow("train", "--from-run", run_id, "coding.K=3", "--output", tmp_path / "m", *where)
    trained = json.loads(done.stdout)
    assert (trained["params"]["coding.kind"], trained["params"]["coding.K"]) == ("plc", 3)
    port = free_port()
    serve = [sys.executable, "-m", "mlflow", "models", "serve", "-m", trained["model_uri"]]
    serve += ["--env-manager", "local", "--host", "127.0.0.1", "--port", port]
    env = {**os.environ, "MLFLOW_TRACKING_URI": tracking_uri(Workspace(workspace))}
    url, files = f"http://127.0.0.1:{port}", sorted(stripes.glob("*/0-0.png"))
    with Server(serve, answers(f"{url}/ping"), tmp_path / "serve.log", env=env, cwd=tmp_path):
        records = [{"image": base64.b64encode(file.read_bytes()).decode()} for file in files]
        reply = requests.post(
            f"{url}/invocations", json={"dataframe_records": records}, timeout=120
        )
    assert [row["label"] for row in reply.json()["predictions"]] == ["flat", "slanted", "steep"]


def test_training_again_from_the_cache_gives_the_same_model(stripes, workspace, tmp_path):
    recipe = "classifier={kind: lrsd_cr, beta: 0.2, eta: 0, gamma: 1, alpha: 0.5}"
    train = ["train", stripes, recipe, "codebook.words=16", "--workspace", workspace, "--json"]
    first, again = (json.loads(distbow(*train, "-o", tmp_path / "m").stdout) for _ in range(2))
    assert first == again
