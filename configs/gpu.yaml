# For one Linux machine with an NVIDIA GPU and faiss-gpu: serve run configs/gpu.yaml
# config.yaml also uses a GPU if there is one. This file insists on it, and batches more. It has not run on hardware.
http_options:
  host: 127.0.0.1  # any other address needs PARACACHE_KEYS_FILE
  port: 8000
logging_config:
  enable_access_log: false
controller_options:
  runtime_env:
    env_vars:
      RAY_SERVE_THROUGHPUT_OPTIMIZED: "1"
      RAY_SERVE_LOG_TO_STDERR: "1"
      RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "60"  # the usual 5 fails the start on a busy machine
      RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH: "1073741824"  # keep above max_request_bytes
      RAY_SERVE_ENABLE_HA_PROXY: "1"
      RAY_SERVE_HAPROXY_METRICS_ENABLED: "0"
      RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S: "1"
applications:
  - name: paracache
    import_path: paracache.app:build
    route_prefix: /
    args:  # see docs/settings.md
      embedder: {gpus: 0.25, max_replicas: 1, max_batch: 256}
      evaluator: {gpus: 0.25, max_replicas: 1, max_batch: 256}
      search: {gpus: 0.1, max_replicas: 1}
