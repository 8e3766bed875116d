# A primary, three replicas, three Sentinels and HAProxy. docs/drills.md has the variables.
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
  healthcheck: *healthcheck
  # The configuration is written once. From then on Sentinel has the node rewrite it, so that a restart keeps its role.
  entrypoint:
    - sh
    - -ec
    - |
      test -f node.conf || cat >node.conf <<END
      $$*
      protected-mode no
      save ""
      # For LAPSE_SERVER=redis-server: sync at once and keep no data file, as Lapse does.
      repl-diskless-sync-delay 0
      rdb-del-sync-files yes
      END
      exec ${LAPSE_SERVER:-lapsed} /data/node.conf
    - node

x-replica: &replica
  <<: *node
  command: [replicaof, "${LAPSE_NET:-10.213.0}.11", "6379"]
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
    volumes: ["node1:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.11"}}
  node2:
    <<: *replica
    volumes: ["node2:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.12"}}
  node3:
    <<: *replica
    volumes: ["node3:/data"]
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.13"}}
  node4:
    <<: *replica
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
    networks: {default: {ipv4_address: "${LAPSE_NET:-10.213.0}.30"}}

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
