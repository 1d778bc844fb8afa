"""The config.yaml that `paracache init` writes."""

TEMPLATE = """\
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
{ingress}
applications:
  - name: paracache
    import_path: paracache.app:build
    route_prefix: /
    args:  # see docs/settings.md
      mode: strict
"""
HAPROXY = """\
      RAY_SERVE_ENABLE_HA_PROXY: "1"  # Linux only: elsewhere, run `paracache init --force`
      RAY_SERVE_HAPROXY_METRICS_ENABLED: "0"
      RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S: "1\""""
PYTHON_PROXY = '      RAY_SERVE_ENABLE_DIRECT_INGRESS: "0"  # it needs HAProxy, which Ray has only for Linux'


def default_config(platform: str) -> str:
    return TEMPLATE.format(ingress=HAPROXY if platform == "linux" else PYTHON_PROXY)
