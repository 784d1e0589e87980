"""Holds a three-node Ray cluster, and kills or adds a worker node for each line of input."""

import os
import sys
import tempfile
from pathlib import Path

from ray.cluster_utils import Cluster

NODE = {"object_store_memory": 300_000_000}

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    # The head notes its address here. A job's driver would otherwise join any Ray on the machine.
    os.environ["RAY_TMPDIR"] = folder
    Path(folder, "ray").mkdir()
    cluster = Cluster()
    head = {"include_dashboard": True, "dashboard_port": int(sys.argv[1]), "temp_dir": folder}
    cluster.add_node(num_cpus=0, **head, **NODE)
    # As `ray start` does.
    Path(folder, "ray_current_cluster").write_text(cluster.address)

    def add_worker():
        # A folder of its own, or one node would unpack a job's code again under the others.
        return cluster.add_node(num_cpus=1, temp_dir=tempfile.mkdtemp(dir=folder), **NODE)

    workers = [add_worker(), add_worker()]
    print("ready", cluster.address, flush=True)
    for line in sys.stdin:
        if line.strip() == "kill":
            cluster.remove_node(workers.pop(), allow_graceful=False)
        else:
            workers.append(add_worker())
        print("ready", cluster.address, flush=True)
    cluster.shutdown()
