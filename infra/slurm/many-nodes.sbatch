#!/usr/bin/env bash
# Usage: sbatch [OPTION...] many-nodes.sbatch JOB [ARGUMENT...], with the arguments of `distbow run`.
# Each node runs one Ray node; this script's node is also the head and runs the driver.
#SBATCH --job-name=distbow
#SBATCH --nodes=3
#SBATCH --ntasks-per-node=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
: "${1:?name a job}"

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL='' RAY_GRAFANA_HOST=DISABLED
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' AWS_EC2_METADATA_DISABLED=true

megabytes=${SLURM_MEM_PER_NODE:-$((${SLURM_MEM_PER_CPU:-0} * SLURM_CPUS_PER_TASK))}
if ((megabytes == 0)); then
  echo "ask for an amount of memory, with --mem or --mem-per-cpu" >&2
  exit 2
fi
head_ip=${DISTBOW_HEAD_IP:-$(hostname -I | cut -d ' ' -f 1)}
: "${head_ip:?set DISTBOW_HEAD_IP to the address of the first node}"

# Other users can reach Ray's ports. The token travels in the environment, which they cannot read.
RAY_AUTH_TOKEN=$(python -c 'import secrets; print(secrets.token_hex(32))')
export RAY_AUTH_MODE=token RAY_AUTH_TOKEN
export RAY_ADDRESS=$head_ip:$((20000 + SLURM_JOB_ID % 10000)) # jobs may share a node
folder=$(mktemp -u /tmp/distbow-XXXXXXXX)                     # Ray's socket paths must be short

await_head() {
  until ray health-check --address="$RAY_ADDRESS" &>/dev/null; do sleep 2; done
}

await_nodes() {
  python -c '
import sys, time, ray
ray.init(logging_level="ERROR")
while sum(node["Alive"] for node in ray.nodes()) < int(sys.argv[1]):
    time.sleep(1)
' "$SLURM_JOB_NUM_NODES"
}

# Runs on every node. Its arguments: the head's name, Ray's folder, and the node's memory in bytes.
ray_node() {
  set -euo pipefail
  local head=$1 folder=$2 bytes=$3 role=(--address="$RAY_ADDRESS")
  mkdir -m 700 "$folder"
  if [[ $SLURMD_NODENAME == "$head" ]]; then
    role=(--head --node-ip-address="${RAY_ADDRESS%:*}" --port="${RAY_ADDRESS##*:}"
      --temp-dir="$folder" --include-dashboard=false)
    # Ray's head probes cloud metadata addresses unless its HOME holds this file.
    echo '{}' >"$folder/ray_bootstrap_config.yaml"
    export AWS_SHARED_CREDENTIALS_FILE=${AWS_SHARED_CREDENTIALS_FILE:-$HOME/.aws/credentials}
    export AWS_CONFIG_FILE=${AWS_CONFIG_FILE:-$HOME/.aws/config}
    export HOME=$folder
  else
    await_head
  fi
  # The last fifth of the memory is left for Ray's services and the driver.
  exec ray start --block "${role[@]}" --num-cpus="$SLURM_CPUS_PER_TASK" \
    --memory=$((bytes * 3 / 5)) --object-store-memory=$((bytes / 5)) --dashboard-agent-listen-port=0
}
export -f await_head await_nodes ray_node

# A worker that dies must not end the others: Ray repeats its tasks.
on_each_node=(srun --export=ALL --nodes="$SLURM_JOB_NUM_NODES" --ntasks-per-node=1
  --cpus-per-task="$SLURM_CPUS_PER_TASK" --overlap --kill-on-bad-exit=0 --wait=0)
"${on_each_node[@]}" bash -c 'ray_node "$@"' ray_node \
  "$SLURMD_NODENAME" "$folder" $((megabytes << 20)) &
nodes=$!
trap 'set +e; kill "$nodes"; wait "$nodes"; "${on_each_node[@]}" rm -rf "$folder"' EXIT

timeout 300 bash -c 'await_head && await_nodes' || {
  echo "Ray's $SLURM_JOB_NUM_NODES nodes did not all join $RAY_ADDRESS in 5 minutes" >&2
  exit 1
}

distbow run "$@"
