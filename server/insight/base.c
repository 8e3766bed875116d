#include "server/insight/base.h"

key_event key_event_of(const key_ref *key, key_event_kind kind, uint32_t count) {
    return (key_event){
        .kind = kind,
        .database = key->keyspace->database,
        .key = key->key,
        .hash = key->hash,
        .rank = key_sample_rank(key->hash),
        .count = count,
        .entry = key->entry,
        .entry_bytes = key->entry ? keyspace_entry_bytes(key->keyspace, key->entry) : 0,
        .deadline_ms = key->entry ? entry_deadline_ms(key->entry) : NEVER,
    };
}

bool insight_admits(call *call) {
    if (!store_is_replica(call->store)) return true;
    availability_hooks *availability = call->dispatcher->availability;
    const char *redirection = availability->redirection(availability);
    if (!redirection) return call_refuse(call, "Only a primary can answer this, and this node knows of none now.");
    if (call->session->follows_redirects)
        reply_error(call->reply, "%s", redirection);
    else
        reply_error(call->reply, "ERR Only the primary can answer this. It is at %s", strchr(redirection, ' ') + 1);
    return false;
}

const user *insight_viewer(const call *call) { return call->session->is_restricted ? call->session->user : NULL; }

bool insight_may_show(const user *viewer, int database, slice key) {
    if (!viewer) return true;
    for (size_t i = 0; i < user_selector_count(viewer); i++) {
        const selector *each = user_selector(viewer, i);
        if (selector_allows_database(each, database) && selector_allows_key(each, key, MAY_READ)) return true;
    }
    return false;
}
