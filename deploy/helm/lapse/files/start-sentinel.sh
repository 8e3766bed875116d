#!/bin/bash
# Starts a Sentinel, in a directory in memory. It keeps nothing from an earlier run: the nodes hold the votes that
# matter, and so it forgets the nodes that have been scaled away.
# shellcheck source=deploy/helm/lapse/files/common.sh
source "$(dirname "$0")/common.sh"
trap 'exit 0' TERM # the first process of a container would ignore it

self=$(sentinel_name "${POD_NAME##*-}")

# The other Sentinels come first, since Sentinels that watch different nodes cannot agree that one is down.
find_primary() {
    local number
    for number in 0 1 2; do
        primary=$(ask "$(sentinel_name $number)" $SENTINEL_PORT 'SENTINEL GET-MASTER-ADDR-BY-NAME lapse' | sed -n 1p)
        [[ $primary != "$NAME-node-"* ]] || return 0
    done
    survey_nodes
    primary=${working_primary:-$last_primary}
    [[ $primary ]]
}

check_password
for ((tries = 0; ; tries++)); do
    ! find_primary || break
    ((tries % 20)) || echo "Waiting for a node to name its primary"
    sleep 0.5
done

password=$(quoted_password)
umask 077
{
    echo "sentinel monitor lapse $primary $NODE_PORT 2"
    cat "$(dirname "$0")/sentinel.conf"
    echo "sentinel announce-ip $self"
    # With a new id at each start, the others would count it twice.
    echo "sentinel myid $(sha1sum <<<"$self" | cut -c 1-40)"
    echo "sentinel auth-pass lapse $password"
    echo "requirepass $password"
    # Sentinel learns of replicas only from a primary, and that may not come back.
    for number in 0 1 2; do
        node=$(node_name $number)
        [[ $node == "$primary" ]] || echo "sentinel known-replica lapse $node $NODE_PORT"
    done
} >sentinel.conf
exec redis-sentinel "$PWD/sentinel.conf"
