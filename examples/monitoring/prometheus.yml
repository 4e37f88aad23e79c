global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: weir
    static_configs:
      - targets: ["127.0.0.1:9464"]
    # If the graph has a token:
    # authorization:
    #   credentials_file: /etc/prometheus/weir-token
