# One image for Ray's head, its workers and the MLflow server. From the repository's root:
#   docker build -f infra/Dockerfile -t distbow:0.1.0 .
FROM python:3.11-slim

# psycopg2 is for the MLflow server alone.
RUN --mount=type=bind,target=/source,rw \
    pip install --no-cache-dir -c /source/requirements.lock "/source[s3]" psycopg2-binary==2.9.13

# Ray's head probes cloud metadata addresses unless its HOME holds this file.
RUN useradd --create-home --uid 1000 distbow \
    && echo '{}' >/home/distbow/ray_bootstrap_config.yaml

ENV HOME=/home/distbow \
    NUMBA_CACHE_DIR=/home/distbow/.cache/numba \
    DISTBOW_DOWNLOADS=/home/distbow/downloads \
    PYTHONUNBUFFERED=1 \
    RAY_AUTH_MODE=token \
    RAY_USAGE_STATS_ENABLED=0 \
    RAY_USAGE_STATS_REPORT_URL="" \
    RAY_GRAFANA_HOST=DISABLED \
    MLFLOW_DISABLE_TELEMETRY=true \
    MLFLOW_MODEL_CATALOG_URI="" \
    AWS_EC2_METADATA_DISABLED=true

USER 1000:1000
WORKDIR /home/distbow
CMD ["distbow", "--help"]
