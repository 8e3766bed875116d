#!/bin/sh
# Starts a Sentinel of compose.yaml. The configuration is written once, because Sentinel keeps its state in it.
set -eu

# A promotion that is blocked is tried again only after twice the failover-timeout, so that is short. The replicas are
# named because Sentinel would look for them only every ten seconds.
[ -f sentinel.conf ] || cat >sentinel.conf <<END
sentinel monitor cache $NET.11 6379 2
sentinel down-after-milliseconds cache 1000
sentinel failover-timeout cache 4000
sentinel parallel-syncs cache 3
sentinel known-replica cache $NET.12 6379
sentinel known-replica cache $NET.13 6379
sentinel known-replica cache $NET.14 6379
END
exec redis-sentinel /data/sentinel.conf
