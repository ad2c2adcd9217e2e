# A fleet of one bridge on one machine, with a simulated storm. See docs/how-to/fleet.md.
#
#   deploy/make-secrets && docker compose -f deploy/compose.yaml up --build
name: bridgetwin

x-environment: &environment
  TWIN_TOKEN: ${TWIN_TOKEN:?run deploy/make-secrets}
  TWIN_ACCOUNTS: ${ACCOUNTS_FILE:-}
  TWIN_KAFKA: kafka:9092
  TWIN_KAFKA_TLS: "false" # the broker has no port outside this file's network
  TWIN_INFLUX_URL: http://influxdb:8086
  TWIN_INFLUX_TOKEN: ${INFLUX_TOKEN:?run deploy/make-secrets}
  OPENBLAS_NUM_THREADS: "1"

x-twin: &twin
  build:
    context: ..
    dockerfile: deploy/Dockerfile
    target: monitor
  init: true
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-ready: &ready
  test: [CMD, python, -c, "import urllib.request as web; web.urlopen('http://127.0.0.1:8000/health/ready')"]
  interval: 5s
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      KAFKA_NODE_ID: "1"
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_LISTENERS: PLAINTEXT://0.0.0.0:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: PLAINTEXT://kafka:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: "1"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: "0"
      KAFKA_LOG_DIRS: /var/lib/kafka/data
    volumes: ["kafka:/var/lib/kafka/data"]
    healthcheck:
      test: [CMD, bash, -c, ": </dev/tcp/127.0.0.1/9092"]
      interval: 5s
      start_period: 2m

  influxdb:
    image: influxdb:2.7
    restart: unless-stopped
    environment:
      DOCKER_INFLUXDB_INIT_MODE: setup
      DOCKER_INFLUXDB_INIT_ORG: bridgetwin
      DOCKER_INFLUXDB_INIT_BUCKET: bridgetwin
      DOCKER_INFLUXDB_INIT_USERNAME: admin
      DOCKER_INFLUXDB_INIT_PASSWORD: ${INFLUX_PASSWORD:?run deploy/make-secrets}
      DOCKER_INFLUXDB_INIT_ADMIN_TOKEN: ${INFLUX_TOKEN:?run deploy/make-secrets}
      INFLUXD_REPORTING_DISABLED: "true"
      READER_PASSWORD: ${INFLUX_READER_PASSWORD:?run deploy/make-secrets}
    volumes: ["influxdb:/var/lib/influxdb2", "./influxdb-reader.sh:/docker-entrypoint-initdb.d/reader.sh:ro"]
    healthcheck:
      test: [CMD, influx, ping, --host, "http://127.0.0.1:8086"]
      interval: 5s
      start_period: 2m

  # Makes the example site the first time, and Grafana's files every time.
  setup:
    <<: *twin
    entrypoint: [sh, -ec]
    command:
      - |
        test -e /sites/sutong/site.toml || twin init /sites/sutong --example sutong
        twin grafana write /sites --out /work
    environment:
      TWIN_INFLUX_URL: http://influxdb:8086
    volumes: ["sites:/sites", "provisioning:/work"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}
      influxdb: {condition: service_healthy}
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run deploy/make-secrets}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/bridgetwin/bridgetwin-fleet.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      TWIN_INFLUX_READ_TOKEN: grafana:${INFLUX_READER_PASSWORD:?run deploy/make-secrets}
    volumes:
      - grafana:/var/lib/grafana
      - type: volume
        source: provisioning
        target: /etc/grafana/provisioning
        read_only: true
        volume: {nocopy: true} # else the image's own folders, which are root's, get there before setup
    ports: ["127.0.0.1:${GRAFANA_PORT:-3000}:3000"]

  worker:
    <<: *twin
    command: [worker, /sites, --host, 0.0.0.0, --port, "8000"]
    restart: unless-stopped
    stop_grace_period: 1m
    depends_on:
      setup: {condition: service_completed_successfully}
      kafka: {condition: service_healthy}
      influxdb: {condition: service_healthy}
    environment: *environment
    volumes: ["sites:/sites"]
    healthcheck: *ready

  page:
    <<: *twin
    command: [page, /sites, --host, 0.0.0.0, --port, "8000"]
    restart: unless-stopped
    depends_on:
      setup: {condition: service_completed_successfully}
    environment:
      TWIN_TOKEN: ${TWIN_TOKEN:?run deploy/make-secrets}
      TWIN_ACCOUNTS: ${ACCOUNTS_FILE:-}
    volumes: ["sites:/sites:ro"]
    ports: ["127.0.0.1:${PAGE_PORT:-8000}:8000"]
    healthcheck: *ready

  storm:
    <<: *twin
    entrypoint: [sh, -ec]
    command:
      - |
        twin simulate /sites/sutong --scenario storm --minutes "$$STORM_MINUTES" --out /tmp/storm
        exec twin publish /sites/sutong /tmp/storm/sensors --from-now
    depends_on:
      worker: {condition: service_healthy}
    environment:
      TWIN_KAFKA: kafka:9092
      TWIN_KAFKA_TLS: "false"
      STORM_MINUTES: ${STORM_MINUTES:-30}
    volumes: ["sites:/sites"]

volumes:
  sites:
  provisioning:
  kafka:
  influxdb:
  grafana:
