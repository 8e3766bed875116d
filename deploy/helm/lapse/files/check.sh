#!/bin/bash
# The probes and hooks that need the password: check.sh WHAT
# shellcheck source=deploy/helm/lapse/files/common.sh
source "$(dirname "$0")/common.sh"

ask_sentinel() { ask 127.0.0.1 $SENTINEL_PORT "$1"; }

case $1 in
# A new group gets no client before its writes wait for a second voter.
node-has-voters) [[ $(ask 127.0.0.1 $NODE_PORT 'INFO replication') =~ write_acks:(quorum|no-quorum) ]] ;;
sentinel-answers) [[ $(ask_sentinel PING) == PONG ]] ;;
sentinel-has-quorum) [[ $(ask_sentinel 'SENTINEL CKQUORUM lapse') == OK* ]] ;;
# No other Sentinel would finish a failover that this one has begun.
await-end-of-failover) while [[ $(ask_sentinel 'SENTINEL MASTER lapse') == *failover_in_progress* ]]; do sleep 0.2; done ;;
*) echo "Unknown check: $1" >&2 && exit 2 ;;
esac
