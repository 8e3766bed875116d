#include "server/node/availability.h"

#include "replication/feature_level.h"

static const availability *availability_of(const availability_hooks *hooks) {
    return CONTAINER_OF(hooks, availability, hooks);
}

static const char *write_refusal(const availability *availability) {
    const failover *failover = availability->failover;
    if (role_applies_records(failover->role)) return "READONLY You can't write against a read only replica.";
    if (*availability->persist->refusal) return availability->persist->refusal;
    if (availability->lacks_good_replicas) return "NOREPLICAS Not enough good replicas to write.";
    return failover->role == ROLE_LEADER && failover->missing.count ? failover->missing.error : NULL;
}

static bool is_primary_down(const failover *failover) {
    return failover->receiver && failover->receiver->state != FOLLOWING &&
           !failover->stream->host.options->serves_stale_data;
}

/* The store's time stands still in a script or transaction, so those are judged by their start. */
static bool is_too_stale(const availability *availability) {
    const failover *failover = availability->failover;
    int64_t bound_ms = failover->stream->host.options->max_staleness_ms;
    if (!bound_ms || failover->role != ROLE_REPLICA) return false;
    if (!failover->stream->freshness.vouched_us) return true;
    int64_t fresh_at_ms = (failover->clock->now.us - repl_stream_staleness_us(failover->stream)) / 1000;
    return availability->dispatcher->store->now->ms > fresh_at_ms + bound_ms;
}

static const char *refusal(const availability_hooks *hooks, unsigned flags) {
    const availability *availability = availability_of(hooks);
    const failover *failover = availability->failover;
    if (failover->missing.count && failover->role != ROLE_LEADER && !(flags & WHILE_LOADING))
        return failover->missing.error;
    const char *error = flags & WRITES ? write_refusal(availability) : NULL;
    if (error || failover->role == ROLE_LEADER) return error;
    if (!(flags & WHILE_LOADING) && failover_is_loading(failover))
        return "LOADING Redis is loading the dataset in memory";
    if (!(flags & WHILE_LOADING) && is_primary_down(failover))
        return "MASTERDOWN Link with MASTER is down and replica-serve-stale-data is set to 'no'.";
    if (flags & (READS | RUNS_SCRIPT) && is_too_stale(availability))
        return "MASTERDOWN This replica is staler than replica-max-staleness-ms allows.";
    return NULL;
}

static bool is_loading(const availability_hooks *hooks) {
    return failover_is_loading(availability_of(hooks)->failover);
}

static const char *feature_refusal(availability_hooks *hooks, unsigned level) {
    availability *availability = CONTAINER_OF(hooks, struct availability, hooks);
    const repl_stream *stream = availability->failover->stream;
    char name[REPLICA_NAME_BYTES];
    if (level <= stream->data_level || !feature_level_find_older(stream, level, name)) return NULL;
    snprintf(availability->error, sizeof availability->error,
             "ERR The node at %s runs an older release of Lapse, which could not apply this command. Upgrade it first",
             name);
    return availability->error;
}

static void note_feature(availability_hooks *hooks, unsigned level) {
    feature_level_raise_data(availability_of(hooks)->failover->stream, level);
}

/* Clients split the address at its last colon, so an IPv6 one has no brackets. */
static const char *redirection(availability_hooks *hooks) {
    availability *availability = CONTAINER_OF(hooks, struct availability, hooks);
    const failover *failover = availability->failover;
    if (failover->role != ROLE_REPLICA) return NULL;
    snprintf(availability->error, sizeof availability->error, "REDIRECT %s:%d", failover->primary.host,
             failover->primary.port);
    return availability->error;
}

availability availability_make(const failover *failover, const persist *persist, const dispatcher *dispatcher) {
    return (availability){
        {refusal, is_loading, feature_refusal, note_feature, redirection}, failover, persist, dispatcher};
}

/* A transaction is judged by its start, even if it sets these options itself. */
void availability_count_replicas(availability *availability) {
    const repl_stream *stream = availability->failover->stream;
    if (availability->dispatcher->store->journal.group_depth) return;
    availability->lacks_good_replicas = repl_stream_requires_good_replicas(stream) &&
                                        repl_stream_count_good_replicas(stream) < stream->host.options->min_replicas;
}

static const char *find_read_problem(const availability *availability) {
    const failover *failover = availability->failover;
    if (failover_is_loading(failover))
        return failover->missing.count ? missing_voters_text(&failover->missing) : "loading";
    if (dispatcher_is_busy(availability->dispatcher)) return "busy in a script";
    if (failover->receiver && failover->receiver->has_given_up) return "it has stopped following its primary";
    if (is_primary_down(failover)) return "the link to the primary is down";
    if (is_too_stale(availability)) return "staler than replica-max-staleness-ms";
    return failover->has_been_ready ? NULL : "catching up with the group";
}

bool availability_describe(const availability *availability, buffer *text) {
    const char *problem = find_read_problem(availability),
               *missing = missing_voters_text(&availability->failover->missing);
    if (!problem && missing)
        buffer_print(text, "ready for reads. %s", missing);
    else
        buffer_print(text, "%s", problem ? problem : "ready");
    return !problem;
}
