# Semantic hits in English, Spanish, Chinese and Korean: serve run configs/multilingual.yaml
# It downloads 1 GB of models, and a hit takes longer than with the default. See docs/models.md.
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
      RAY_SERVE_ENABLE_HA_PROXY: "1"  # Linux only: elsewhere, run `paracache init --force`
      RAY_SERVE_HAPROXY_METRICS_ENABLED: "0"
      RAY_SERVE_DIRECT_INGRESS_MIN_DRAINING_PERIOD_S: "1"
applications:
  - name: paracache
    import_path: paracache.app:build
    route_prefix: /
    args:  # see docs/settings.md
      languages: [en, es, zh, ko]
      embedder: sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2
      evaluator: MoritzLaurer/mDeBERTa-v3-base-xnli-multilingual-nli-2mil7
      thresholds:  # chosen on models/training/data/multilingual_dev_pairs.jsonl
        strict: {similarity: 0.85, score: 0.85}
      top_k: 3
      stage_deadline_seconds: 5
