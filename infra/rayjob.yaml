# One job on a Ray cluster that KubeRay makes, scales and removes. See docs/deploy.md.
# Set `entrypoint` and `image`, and create the Secret `distbow` first.
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: distbow
spec:
  entrypoint: distbow run demo --workspace s3://distbow/workspace
  backoffLimit: 2 # a retry resumes from the workspace
  shutdownAfterJobFinishes: true
  ttlSecondsAfterFinished: 300
  rayClusterSpec:
    rayVersion: 2.61.0
    authOptions:
      mode: token # KubeRay makes a Secret for each cluster, and hands it to every pod
    enableInTreeAutoscaling: true
    autoscalerOptions:
      version: v2
      idleTimeoutSeconds: 120
      securityContext: &unprivileged
        runAsNonRoot: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
    headGroupSpec:
      rayStartParams:
        num-cpus: "0" # the head runs the driver and no tasks
        node-ip-address: $POD_IP
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: ray-head
              image: &image distbow:0.1.0
              securityContext: *unprivileged
              resources:
                requests: {cpu: "2", memory: 8Gi}
                limits: {cpu: "2", memory: 8Gi}
              env: &environment
                - name: AWS_ACCESS_KEY_ID
                  valueFrom: {secretKeyRef: {name: distbow, key: AWS_ACCESS_KEY_ID}}
                - name: AWS_SECRET_ACCESS_KEY
                  valueFrom: {secretKeyRef: {name: distbow, key: AWS_SECRET_ACCESS_KEY}}
                - name: AWS_ENDPOINT_URL
                  valueFrom: {secretKeyRef: {name: distbow, key: AWS_ENDPOINT_URL, optional: true}}
                - name: MLFLOW_TRACKING_URI
                  valueFrom: {secretKeyRef: {name: distbow, key: MLFLOW_TRACKING_URI}}
                - name: POD_IP
                  valueFrom: {fieldRef: {fieldPath: status.podIP}}
                - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                - {name: RAY_USAGE_STATS_REPORT_URL, value: ""}
                - {name: RAY_GRAFANA_HOST, value: DISABLED}
                - {name: MLFLOW_DISABLE_TELEMETRY, value: "true"}
                - {name: MLFLOW_MODEL_CATALOG_URI, value: ""}
                - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
    workerGroupSpecs:
      - groupName: workers
        replicas: 2
        minReplicas: 1
        maxReplicas: 16
        rayStartParams: {}
        template:
          spec:
            restartPolicy: Never
            automountServiceAccountToken: false
            containers:
              - name: ray-worker
                image: *image
                securityContext: *unprivileged
                resources:
                  requests: {cpu: "4", memory: 16Gi}
                  limits: {cpu: "4", memory: 16Gi}
                env: *environment
