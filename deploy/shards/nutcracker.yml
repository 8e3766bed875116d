# A key's shard follows from the names at the ends of the server lines, not from the addresses. Both pools need the same
# names, weights and hash settings, and a name stays with its group through a failover.
writes:
  listen: 127.0.0.1:7000
  redis: true
  hash: fnv1a_64
  hash_tag: "{}"
  distribution: ketama
  auto_eject_hosts: false # else a shard's keys move while it is away, and it comes back with stale ones
  timeout: 5000
  servers:
    - 127.0.0.1:7010:1 first
    - 127.0.0.1:7020:1 second

reads:
  listen: 127.0.0.1:7001
  redis: true
  hash: fnv1a_64
  hash_tag: "{}"
  distribution: ketama
  auto_eject_hosts: false
  timeout: 5000
  servers:
    - 127.0.0.1:7011:1 first
    - 127.0.0.1:7021:1 second
