# The relay, with Prometheus and Grafana provisioned. The three share one network namespace, so the
# files in dashboards/ work as they are and the metrics port is reachable by nothing else.
name: hookwal
services:
  hookwal:
    build: ..
    restart: unless-stopped
    stop_grace_period: 20s
    environment:
      HOOKWAL_CONFIG: /etc/hookwal.toml
    ports:
      - 127.0.0.1:3000:3000
      - 127.0.0.1:3001:3001 # Grafana
    volumes:
      - data:/data
      - ./hookwal.toml:/etc/hookwal.toml:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    network_mode: service:hookwal
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.listen-address=127.0.0.1:9090
    volumes:
      - prometheus:/prometheus
      - ../dashboards/prometheus:/etc/prometheus:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    network_mode: service:hookwal
    environment:
      GF_SERVER_HTTP_PORT: "3001"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set GRAFANA_PASSWORD}
    volumes:
      - ../dashboards/grafana/provisioning:/etc/grafana/provisioning:ro
      - ../dashboards/grafana/boards:/var/lib/grafana/dashboards/hookwal:ro

volumes:
  data:
  prometheus:
