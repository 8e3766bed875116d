# The Prometheus of compose.yaml. The alerts and the dashboard rely on the job's name and on the label `group`.

global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lapse
    static_configs:
      # One such entry for each primary with its replicas.
      - targets: ["node1:9480", "node2:9480", "node3:9480", "node4:9480"]
        labels: {group: cache}
