global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # The relay's `server.metrics_listen`, which needs no token. To scrape its main port instead, add
  # `authorization: {credentials_file: FILE}` with a token that has the `read` scope.
  - job_name: hookwal
    static_configs:
      - targets: ['127.0.0.1:9464']
