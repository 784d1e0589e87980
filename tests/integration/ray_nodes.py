"""Holds a three-node Ray cluster, and kills or adds a worker node for each line of input."""

import os
import sys
import tempfile

from ray.cluster_utils import Cluster

NODE = {"object_store_memory": 300_000_000}

with tempfile.TemporaryDirectory(dir="/tmp") as folder:
    cluster = Cluster()
    port, gcs_port = map(int, sys.argv[1:])
    # Otherwise a job's driver is pointed at whichever Ray is found on this machine.
    os.environ["RAY_ADDRESS"] = f"127.0.0.1:{gcs_port}"
    cluster.add_node(
        num_cpus=0,
        include_dashboard=True,
        dashboard_port=port,
        gcs_server_port=gcs_port,
        temp_dir=folder,
        **NODE,
    )
    workers = [cluster.add_node(num_cpus=1, **NODE) for _ in range(2)]
    print("ready", cluster.address, flush=True)
    for line in sys.stdin:
        if line.strip() == "kill":
            cluster.remove_node(workers.pop(), allow_graceful=False)
        else:
            workers.append(cluster.add_node(num_cpus=1, **NODE))
        print("ready", cluster.address, flush=True)
    cluster.shutdown()
