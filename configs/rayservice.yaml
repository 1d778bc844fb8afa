# For KubeRay: kubectl apply -f configs/rayservice.yaml. It has not run on Kubernetes. See docs/operations.md.
apiVersion: ray.io/v1
kind: RayService
metadata:
  name: paracache
spec:
  serveConfigV2: |
    http_options: {host: 0.0.0.0, port: 8000}
    logging_config: {enable_access_log: false}
    applications:
      - name: paracache
        import_path: paracache.app:build
        route_prefix: /
        args:
          gateway: {min_replicas: 2, max_replicas: 8, cpus: 1}
          embedder: {max_replicas: 8, cpus: 1, threads: 1}
          search: {max_replicas: 4, cpus: 1}
          evaluator: {min_replicas: 2, max_replicas: 24, cpus: 1, threads: 1}
          llm: {min_replicas: 2, max_replicas: 4, cpus: 0.5}
  rayClusterConfig:
    rayVersion: "2.61.0"
    enableInTreeAutoscaling: true
    headGroupSpec:
      rayStartParams: {num-cpus: "0"}
      template: &pod
        spec:
          containers:
            - name: ray
              image: paracache:cpu  # from the Dockerfile, pushed to your registry
              resources:
                requests: {cpu: "4", memory: 8Gi}
                limits: {cpu: "4", memory: 8Gi}
              envFrom:
                - secretRef: {name: paracache}  # PARACACHE_STORE_URL, PARACACHE_ADMIN_KEY, PARACACHE_UPSTREAM_KEY
              env:
                - {name: PARACACHE_KEYS_FILE, value: /etc/paracache/keys.yaml}
                - {name: RAY_SERVE_THROUGHPUT_OPTIMIZED, value: "1"}
                - {name: RAY_SERVE_ENABLE_HA_PROXY, value: "1"}
                - {name: RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH, value: "1073741824"}
              volumeMounts:
                - {name: keys, mountPath: /etc/paracache, readOnly: true}
          volumes:
            - name: keys
              secret: {secretName: paracache-keys}
    workerGroupSpecs:
      - groupName: cpu
        replicas: 2
        minReplicas: 2
        maxReplicas: 12
        rayStartParams: {}
        template: *pod
