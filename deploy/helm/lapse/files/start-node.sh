#!/bin/bash
# Starts a node, in the directory of its volume.
# shellcheck source=deploy/helm/lapse/files/common.sh
source "$(dirname "$0")/common.sh"
trap 'exit 0' TERM # the first process of a container would ignore it

self=$(node_name "${POD_NAME##*-}")

# Writes the node's `replicaof`, and fails if it has to wait. While that file stays as it is, a node takes the role
# that it last had.
#
# A node with an empty volume must not lead beside a group that exists, or it would take writes that are then lost.
# So only the first node ever begins as a primary, and only when the next two are new as well.
choose_primary() {
    survey_nodes
    if [[ $working_primary && $working_primary != "$self" ]]; then
        write_role "replicaof $working_primary $NODE_PORT"
    elif [[ -e role.conf ]]; then
        return 0
    elif [[ $last_primary && $last_primary != "$self" ]]; then
        write_role "replicaof $last_primary $NODE_PORT"
    elif [[ $last_primary ]]; then
        return 1
    elif [[ $self != "$(node_name 0)" ]]; then
        write_role "replicaof $(node_name 0) $NODE_PORT"
    else
        ((new_nodes == 2)) || return 1
        write_role "replicaof no one"
    fi
}

write_role() { { echo "$1" >role.conf.new && sync role.conf.new && mv role.conf.new role.conf; } || exit; }

check_password
for ((tries = 0; ; tries++)); do
    ! choose_primary || break
    ((tries % 20)) || echo "This node's volume is empty. It waits for a primary, or for the next two nodes to be new too"
    sleep 0.5
done

password=$(quoted_password)
exec lapsed "$(dirname "$0")/lapse.conf" - <<END
$(<role.conf)
replica-announce-ip $self
sentinel-addresses $(for number in 0 1 2; do printf '%s ' "$(sentinel_name $number)" $SENTINEL_PORT; done)
requirepass $password
masterauth $password
sentinel-password $password
END
