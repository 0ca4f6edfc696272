# Prometheus in compose.yml, where the relay is another host.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: hookwal
    static_configs:
      - targets: ['hookwal:9464']
