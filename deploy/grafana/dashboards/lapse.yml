apiVersion: 1

providers:
  - name: lapse
    type: file
    options:
      path: /etc/grafana/provisioning/dashboards
