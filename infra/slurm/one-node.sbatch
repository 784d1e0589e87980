#!/usr/bin/env bash
# Usage: sbatch [OPTION...] one-node.sbatch JOB [ARGUMENT...], with the arguments of `distbow run`.
# distbow starts a private Ray on loopback, within the cores and memory asked for here.
#SBATCH --job-name=distbow
#SBATCH --nodes=1
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --requeue
set -euo pipefail
: "${1:?name a job}"

export RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL='' RAY_GRAFANA_HOST=DISABLED
export MLFLOW_DISABLE_TELEMETRY=true MLFLOW_MODEL_CATALOG_URI='' AWS_EC2_METADATA_DISABLED=true
unset RAY_ADDRESS # inherited from a login shell, it would send the work outside the allocation

exec distbow run "$@"
