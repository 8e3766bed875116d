# shellcheck shell=bash
# What the scripts of the pods share. The pod's environment has POD_NAME, NAME, DOMAIN and, with TLS, TLS_DIRECTORY.
set -euo pipefail

# shellcheck disable=SC2034
readonly NODE_PORT=6379 SENTINEL_PORT=26379 PASSWORD_FILE=/run/lapse/password/password

node_name() { echo "$NAME-node-$1.$NAME-nodes.$DOMAIN"; }
sentinel_name() { echo "$NAME-sentinel-$1.$NAME-sentinels.$DOMAIN"; }

# Sentinel would cut a password short at a zero byte.
check_password() {
    [[ ! -s $PASSWORD_FILE || $(quoted_password) == *'\x00'* ]] || return 0
    echo "The password in the Secret is empty, or has a zero byte" >&2
    return 1
}

# Every byte is escaped, so that none can end the word or the line.
quoted_password() { echo "\"$(od -An -v -tx1 "$PASSWORD_FILE" | tr -d '\n' | sed 's/ /\\x/g')\""; }

# ask HOST PORT COMMAND prints the reply, or nothing if there is none. The password goes through a pipe.
ask() {
    local options=(-h "$1" -p "$2")
    [[ ! ${TLS_DIRECTORY-} ]] ||
        options+=(--tls --cacert "$TLS_DIRECTORY/ca.crt" --cert "$TLS_DIRECTORY/tls.crt" --key "$TLS_DIRECTORY/tls.key")
    printf 'AUTH %s\n%s\n' "$(quoted_password)" "$3" | timeout 2 redis-cli "${options[@]}" 2>/dev/null |
        tr -d '\r' | sed '1{/^OK$/!Q;d}' || true
}

# Asks the first three nodes, which every group has, for their primary. It sets:
#   working_primary   one that leads voters, or that a replica has a link to
#   last_primary      one that a node with voters names, whether or not it works
#   new_nodes         how many have answered that they know of no voters
# shellcheck disable=SC2034
survey_nodes() {
    working_primary='' last_primary='' new_nodes=0
    local number node info primary
    for number in 0 1 2; do
        node=$(node_name $number)
        info=$(ask "$node" $NODE_PORT 'INFO replication')
        [[ $info == *write_acks:* ]] || continue
        primary=$(sed -n 's/^master_host://p' <<<"$info")
        if [[ $info == *write_acks:async* ]]; then
            new_nodes=$((new_nodes + 1))
        elif [[ ! $primary && $info == *write_acks:quorum* && $info != *connected_slaves:0* ]]; then
            working_primary=$node
            return
        else
            last_primary=${primary:-$node}
        fi
        [[ $info != *master_link_status:up* ]] || working_primary=$primary
    done
}
