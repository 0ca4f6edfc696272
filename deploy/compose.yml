# The relay, with Prometheus and Grafana provisioned. `.env` in this folder holds GRAFANA_PASSWORD
# and the variables that hookwal.toml reads.
name: hookwal
services:
  hookwal:
    build: ..
    restart: unless-stopped
    stop_grace_period: 20s
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    # Each attempt is a line, and Docker's default driver never rotates.
    logging:
      driver: json-file
      options: {max-size: 20m, max-file: "5"}
    env_file:
      - {path: .env, required: false}
    environment:
      HOOKWAL_CONFIG: /etc/hookwal/hookwal.toml
    ports:
      - 127.0.0.1:3000:3000
    volumes:
      - data:/data
      # The folder, since a mount of the file would miss an editor that saves by renaming.
      - .:/etc/hookwal:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ../dashboards/prometheus/alerts.yml:/etc/prometheus/alerts.yml:ro

  grafana:
    image: grafana/grafana:12.1.0
    restart: unless-stopped
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in deploy/.env}
    ports:
      - 127.0.0.1:3001:3000
    volumes:
      - grafana:/var/lib/grafana
      - ./grafana.yml:/etc/grafana/provisioning/datasources/hookwal.yml:ro
      - ../dashboards/grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ../dashboards/grafana/boards:/var/lib/grafana/dashboards/hookwal:ro

volumes:
  data:
  grafana:
  prometheus:
