# Start with: serve run config.yaml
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
      RAY_SERVE_ENABLE_DIRECT_INGRESS: "0"  # it needs HAProxy, which Ray has only for Linux
applications:
  - name: paracache
    import_path: paracache.app:build
    route_prefix: /
    args:  # see docs/settings.md
      mode: strict
