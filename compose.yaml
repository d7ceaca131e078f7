# docker compose up -d                  an empty installation
# docker compose --profile demo up      the same, with example runs
#
# Every port is on loopback. docs/guides/operating.md names the variables.
name: datapilot

x-confined: &confined
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

x-server: &server
  <<: *confined
  restart: unless-stopped

x-health: &health
  interval: 5s
  timeout: 5s
  retries: 5
  start_period: 60s

x-datapilot: &datapilot
  build:
    context: .
    dockerfile: exporter/Dockerfile
  init: true
  read_only: true
  tmpfs: ["/tmp:exec"]
  volumes:
    - ledger:/data

services:
  exporter:
    <<: [*server, *datapilot]
    # The lock keeps the demo's container out of a ledger that is being served.
    entrypoint: [flock, --no-fork, /data/container.lock, datapilot]
    command: [serve]
    environment:
      DATAPILOT_TOKEN: ${DATAPILOT_TOKEN:-}
    ports:
      - 127.0.0.1:${DATAPILOT_EXPORTER_PORT:-10470}:10470
    stop_grace_period: 20s
    healthcheck:
      <<: *health
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:10470/-/ready')"]
    depends_on:
      demo:
        condition: service_completed_successfully
        required: false

  demo:
    <<: [*confined, *datapilot]
    profiles: [demo]
    entrypoint: [flock, --verbose, --nonblock, --conflict-exit-code, "0", /data/container.lock, datapilot]
    command: [demo, --exit, --data-dir, /data]
    network_mode: none

  prometheus:
    <<: *server
    image: prom/prometheus:v3.14.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --web.external-url=http://localhost:${DATAPILOT_PROMETHEUS_PORT:-9090}
      # By default any web page may read the answers.
      - --web.cors.origin=https?://(localhost|127\.0\.0\.1)(:[0-9]+)?
    volumes:
      - ./prometheus:/etc/prometheus:ro,z
      - prometheus:/prometheus
    ports:
      - 127.0.0.1:${DATAPILOT_PROMETHEUS_PORT:-9090}:9090
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]
    depends_on: [exporter, alertmanager]

  alertmanager:
    <<: *server
    image: prom/alertmanager:v0.34.0
    command:
      - --config.file=/etc/alertmanager/alertmanager.yml
      - --storage.path=/alertmanager
      - --web.external-url=http://localhost:${DATAPILOT_ALERTMANAGER_PORT:-9093}
      - --cluster.listen-address=
    volumes:
      # The short form takes a path without ./ for a volume's name, and makes a folder of a mistyped one.
      - type: bind
        source: ${DATAPILOT_ALERTMANAGER_CONFIG:-./prometheus/alertmanager.yml}
        target: /etc/alertmanager/alertmanager.yml
        read_only: true
        bind:
          create_host_path: false
          selinux: z
      - alertmanager:/alertmanager
    ports:
      - 127.0.0.1:${DATAPILOT_ALERTMANAGER_PORT:-9093}:9093
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9093/-/ready"]

  grafana:
    <<: *server
    image: grafana/grafana:13.2.3
    # With no password chosen, admin gets one that nobody knows. Viewing needs no login.
    entrypoint:
      - /bin/sh
      - -c
      - GF_SECURITY_ADMIN_PASSWORD="$${GF_SECURITY_ADMIN_PASSWORD:-$$(head -c 24 /dev/urandom | base64)}" exec /run.sh
    environment:
      DATAPILOT_PROMETHEUS_URL: http://prometheus:9090
      DATAPILOT_DASHBOARDS_DIR: /etc/grafana/dashboards
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_ADMIN_PASSWORD:-}
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/home.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      # The image brings the Prometheus plugin. A failed update would unload it, and no other plugin is needed.
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PREINSTALL_AUTO_UPDATE: "false"
    volumes:
      # One by one, since Grafana logs an error for each of the image's other provisioning folders that is hidden.
      - ./grafana/provisioning/datasources:/etc/grafana/provisioning/datasources:ro,z
      - ./grafana/provisioning/dashboards:/etc/grafana/provisioning/dashboards:ro,z
      - ./grafana/dashboards:/etc/grafana/dashboards:ro,z
      - grafana:/var/lib/grafana
    ports:
      - 127.0.0.1:${DATAPILOT_GRAFANA_PORT:-3000}:3000
    healthcheck:
      <<: *health
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]
    depends_on:
      prometheus:
        condition: service_healthy

volumes:
  ledger:
  prometheus:
  alertmanager:
  grafana:
