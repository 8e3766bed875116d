# A primary, three replicas, three Sentinels, HAProxy and Prometheus, and Grafana with --profile grafana.
# docs/drills.md has the variables.
# Nothing here has a password, so ports are published on loopback only.
#
# Addresses are fixed because Sentinel knows a node by its address, and the name of a stopped container does not resolve.

x-environment: &environment
  NET: ${LAPSE_NET:-10.213.0}

# PING answers LOADING, or nothing, until a node can serve. HAProxy passes it on to the primary.
x-healthcheck: &healthcheck
  test: [CMD, redis-cli, -e, PING]
  interval: 10s
  timeout: 3s
  retries: 3

x-node: &node
  image: ${LAPSE_IMAGE:-lapse}
  environment: *environment
  healthcheck: *healthcheck
  # The configuration is written once. From then on Sentinel has the node rewrite it, so that a restart keeps its role.
  # A node with an empty volume follows whichever node leads, and node1 if none does. Otherwise a new node1 would lead
  # alone beside its successor, and HAProxy would send it writes. The Sentinels learn of a switch too late to be asked.
  # A slow node must not pass for an absent one, so ARP tells which nodes exist, and those get ample time to answer.
  # While the primary is gone all replicas grow stale together, so their bound outlasts a failover, even one that
  # Sentinel has to try twice.
  entrypoint:
    - sh
    - -ec
    - |
      find_primaries() {
        for host in $$NET.11 $$NET.12 $$NET.13 $$NET.14; do bash -c "echo >/dev/udp/$$host/6379" || true; done
        sleep 0.3
        for host in $$(grep "^$$NET.1[1-4] .* 0x2 " /proc/net/arp | cut -d ' ' -f 1); do
          timeout 10 redis-cli -h $$host ROLE 2>/dev/null | grep -qx master && echo $$host &
        done
      }
      role() {
        set -- $$(find_primaries) $$NET.11
        test $$1 = "$$(hostname -i)" || echo replicaof $$1 6379
      }
      test -f node.conf || cat >node.conf <<END
      $$(role)
      protected-mode no
      save ""
      # For LAPSE_SERVER=redis-server: sync at once and keep no data file, as Lapse does.
      repl-diskless-sync-delay 0
      rdb-del-sync-files yes
      END
      test ${LAPSE_SERVER:-lapsed} = lapsed || exec ${LAPSE_SERVER:-lapsed} /data/node.conf
      exec lapsed /data/node.conf --http-port 9480 --http-bind 0.0.0.0 \
        ${LAPSE_FLAGS- --replica-writes forward --replica-reads fresh} \
        --replica-max-staleness-ms ${LAPSE_MAX_STALENESS_MS:-15000}

x-replica: &replica
  <<: *node
  depends_on: [node1]

x-tool: &tool
  image: lapse-tools
  environment: *environment

x-sentinel: &sentinel
  <<: *tool
  command: [sh, /opt/stack/sentinel.sh]
  healthcheck:
    <<: *healthcheck
    test: [CMD, redis-cli, -e, -p, "26379", SENTINEL, CKQUORUM, cache]
  depends_on: [node2, node3, node4, proxy]

x-build: &build
  context: ..
  dockerfile: deploy/Dockerfile
  args:
    BASE: ${LAPSE_BASE:-debian:bookworm-slim}

services:
  node1:
    <<: *node
    build: {<<: *build, target: lapse}
    ports: ["127.0.0.1:${LAPSE_NODE1_PAGE_PORT-8081}:9480"]
    volumes: ["node1:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.11"}}
  node2:
    <<: *replica
    ports: ["127.0.0.1:${LAPSE_NODE2_PAGE_PORT-8082}:9480"]
    volumes: ["node2:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.12"}}
  node3:
    <<: *replica
    ports: ["127.0.0.1:${LAPSE_NODE3_PAGE_PORT-8083}:9480"]
    volumes: ["node3:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.13"}}
  node4:
    <<: *replica
    ports: ["127.0.0.1:${LAPSE_NODE4_PAGE_PORT-8084}:9480"]
    volumes: ["node4:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.14"}}

  sentinel1:
    <<: *sentinel
    volumes: ["sentinel1:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.21"}}
  sentinel2:
    <<: *sentinel
    volumes: ["sentinel2:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.22"}}
  sentinel3:
    <<: *sentinel
    volumes: ["sentinel3:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.23"}}

  proxy:
    <<: *tool
    build: {<<: *build, target: tools}
    command: [haproxy, -f, /opt/stack/haproxy.cfg]
    healthcheck: *healthcheck
    stop_signal: SIGUSR1
    ports:
      - 127.0.0.1:${LAPSE_WRITE_PORT-6379}:6379
      - 127.0.0.1:${LAPSE_READ_PORT-6380}:6380
      - 127.0.0.1:${LAPSE_SINGLE_PORT-6381}:6381
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.30"}}

  prometheus:
    <<: *tool
    command: [prometheus, --config.file=/opt/prometheus/prometheus.yml, --storage.tsdb.path=/data]
    healthcheck:
      <<: *healthcheck
      test: [CMD, promtool, query, instant, "http://127.0.0.1:9090", up]
    depends_on: [proxy] # which builds the image
    ports: ["127.0.0.1:${LAPSE_PROMETHEUS_PORT-9090}:9090"]
    volumes: ["prometheus:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.31"}}

  grafana:
    profiles: [grafana]
    image: ${LAPSE_GRAFANA_IMAGE:-grafana/grafana:11.6.0}
    # Anyone who reaches it may look. There is no account, and so no default password.
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/provisioning/dashboards/lapse.json
    healthcheck:
      <<: *healthcheck
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:3000/api/health"]
      start_period: 1m
    depends_on: [prometheus]
    ports: ["127.0.0.1:${LAPSE_GRAFANA_PORT-3000}:3000"]
    volumes:
      - ./grafana/dashboards:/etc/grafana/provisioning/dashboards:ro
      - ./grafana/datasources:/etc/grafana/provisioning/datasources:ro
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.32"}}

networks:
  default:
    ipam:
      config:
        - subnet: ${LAPSE_NET:-10.213.0}.0/24

volumes:
  node1:
  node2:
  node3:
  node4:
  sentinel1:
  sentinel2:
  sentinel3:
  prometheus:
