# For a running Ray cluster of Linux nodes: serve deploy configs/cluster.yaml
# Start Ray on every node with PARACACHE_STORE_URL, PARACACHE_KEYS_FILE, PARACACHE_ADMIN_KEY and the upstream's
# variables set. See docs/operations.md.
proxy_location: EveryNode
http_options:
  host: 0.0.0.0
  port: 8000
logging_config:
  enable_access_log: false
controller_options:
  runtime_env:
    env_vars:
      RAY_SERVE_THROUGHPUT_OPTIMIZED: "1"
      RAY_SERVE_PROXY_READY_CHECK_TIMEOUT_S: "60"  # the usual 5 fails the start on a busy machine
      RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH: "1073741824"
      RAY_SERVE_ENABLE_HA_PROXY: "1"
applications:
  - name: paracache
    import_path: paracache.app:build
    route_prefix: /
    args:
      max_entries: 10000000
      max_bytes: 50GiB
      # Reserving CPUs spreads the replicas, and tells Ray's autoscaler when to add a node.
      gateway: {min_replicas: 2, max_replicas: 16, cpus: 1}
      embedder: {min_replicas: 2, max_replicas: 16, cpus: 1, threads: 1}
      search: {shards: 4, min_replicas: 2, max_replicas: 4, cpus: 1}
      evaluator: {min_replicas: 2, max_replicas: 48, cpus: 1, threads: 1}
      llm: {min_replicas: 2, max_replicas: 8, cpus: 0.5}
