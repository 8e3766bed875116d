#include "replication/failover/role.h"

static const bool legal_moves[ROLE_COUNT][ROLE_COUNT] = {
    [ROLE_CANDIDATE] = {[ROLE_RECOVERING] = true, [ROLE_LEADER] = true, [ROLE_REPLICA] = true},
    [ROLE_RECOVERING] = {[ROLE_CANDIDATE] = true, [ROLE_LEADER] = true, [ROLE_REPLICA] = true},
    [ROLE_LEADER] = {[ROLE_CANDIDATE] = true}, /* it steps down first, which gives up its unacknowledged writes */
    [ROLE_REPLICA] = {[ROLE_LEADER] = true},   /* it stays a replica throughout its election */
};

bool role_may_become(role from, role to) { return legal_moves[from][to]; }
