# Grafana's data source in compose.yml, where Prometheus is another host.
apiVersion: 1
datasources:
  - name: Hookwal Prometheus
    uid: hookwal-prometheus
    type: prometheus
    access: proxy
    url: http://prometheus:9090
    jsonData:
      timeInterval: 15s
