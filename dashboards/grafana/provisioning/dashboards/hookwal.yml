apiVersion: 1
providers:
  - name: Hookwal
    folder: Hookwal
    type: file
    options:
      # Copy or mount the `boards` folder here.
      path: /var/lib/grafana/dashboards/hookwal
