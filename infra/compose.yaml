# Ray, MLflow on PostgreSQL, and S3 storage on one machine. See docs/deploy.md.
name: distbow

x-no-reports: &no-reports
  RAY_USAGE_STATS_ENABLED: "0"
  RAY_USAGE_STATS_REPORT_URL: ""
  RAY_GRAFANA_HOST: DISABLED
  MLFLOW_DISABLE_TELEMETRY: "true"
  MLFLOW_MODEL_CATALOG_URI: ""
  AWS_EC2_METADATA_DISABLED: "true"

x-s3-keys: &s3-keys
  AWS_ACCESS_KEY_ID: ${DISTBOW_S3_KEY:?run infra/make-secrets}
  AWS_SECRET_ACCESS_KEY: ${DISTBOW_S3_SECRET:?run infra/make-secrets}

x-s3-client: &s3-client
  <<: [*no-reports, *s3-keys]
  AWS_ENDPOINT_URL: http://s3:8333

x-patience: &patience
  interval: 5s
  timeout: 10s
  retries: 6
  start_period: 2m

x-distbow: &distbow
  build: {context: .., dockerfile: infra/Dockerfile}
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ray-node: &ray-node
  <<: *distbow
  restart: unless-stopped
  shm_size: 2gb # holds Ray's object store
  environment:
    <<: *s3-client
    RAY_AUTH_MODE: token
    RAY_AUTH_TOKEN: ${DISTBOW_RAY_TOKEN:?run infra/make-secrets}
    MLFLOW_TRACKING_URI: http://mlflow:5000

services:
  s3:
    image: chrislusf/seaweedfs:4.18
    stop_grace_period: 1m # it takes about 30 s to stop
    restart: unless-stopped
    command:
      - server
      - -dir=/data
      # The master, volume server and filer ask for no key, so they stay inside the container.
      - -ip=127.0.0.1
      - -ip.bind=127.0.0.1
      - -master.telemetry=false
      - -master.volumeSizeLimitMB=256
      - -master.volumePreallocate=false
      - -volume.max=0 # as many volumes as the disk holds
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *s3-keys
    ports: ["127.0.0.1:8333:8333"]
    volumes: ["s3:/data"]
    healthcheck:
      <<: *patience
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8333/healthz"]

  buckets:
    <<: *distbow
    command:
      - python
      - -c
      - |
        import s3fs
        for bucket in ("distbow", "mlflow"):
            s3fs.S3FileSystem().makedirs(bucket, exist_ok=True)
    environment: *s3-client
    depends_on:
      s3: {condition: service_healthy}

  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: mlflow
      POSTGRES_PASSWORD: &postgres-password ${DISTBOW_POSTGRES_PASSWORD:?run infra/make-secrets}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      <<: *patience
      # Over TCP, as the image's set-up runs a temporary server on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=mlflow]

  mlflow:
    <<: *distbow
    restart: unless-stopped
    command:
      - mlflow
      - server
      - --backend-store-uri=postgresql+psycopg2://mlflow@postgres/mlflow
      - --artifacts-destination=s3://mlflow
      - --host=0.0.0.0
      - --port=5000
      - --workers=1
      - --allowed-hosts=mlflow:5000,localhost:5000,127.0.0.1:5000
    environment:
      <<: *s3-client
      PGPASSWORD: *postgres-password # not in the address, which process lists show
      MLFLOW_SERVER_ENABLE_JOB_EXECUTION: "false"
      # Artifacts pass through the server: a link to s3:8333 would be dead outside the stack.
      MLFLOW_ENABLE_PROXY_MULTIPART_UPLOAD: "false"
      MLFLOW_ENABLE_PROXY_MULTIPART_DOWNLOAD: "false"
    ports: ["127.0.0.1:5000:5000"]
    depends_on:
      buckets: {condition: service_completed_successfully}
      postgres: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:5000/health')"]

  ray-head:
    <<: *ray-node
    command:
      - sh
      - -c
      - >-
        exec ray start --block --head --node-ip-address="$$(hostname -i)" --port=6379
        --dashboard-host=0.0.0.0 --num-cpus=0 --object-store-memory=1500000000
    ports: ["127.0.0.1:8265:8265"]
    depends_on:
      mlflow: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8265/api/gcs_healthz')"]

  ray-worker:
    <<: *ray-node
    command:
      - ray
      - start
      - --block
      - --address=ray-head:6379
      - --num-cpus=${DISTBOW_WORKER_CPUS:-2}
      - --object-store-memory=1500000000
    deploy:
      replicas: ${DISTBOW_WORKERS:-2}
      resources:
        limits:
          cpus: ${DISTBOW_WORKER_CPUS:-2}
          memory: ${DISTBOW_WORKER_MEMORY:-8gb}
    depends_on:
      ray-head: {condition: service_healthy}
    healthcheck:
      <<: *patience
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:52365/api/local_raylet_healthz')"]

volumes:
  postgres:
  s3:
