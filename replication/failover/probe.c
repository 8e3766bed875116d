#include "replication/failover/probe.h"

#include "replication/failover/failover.h"

void probe_begin(failover *failover, list_node *probes, const endpoint *address) {
    probe *added = memory_allocate(failover->stream->host.meter, sizeof *added);
    *added = (probe){.link = receiver_create(failover->stream, FROM_VOTER),
                     .address = *address,
                     .dialled_ms = failover->clock->local_ms};
    list_append(probes, &added->node);
    failover_dial(failover, added->link, address);
}

void probe_end(failover *failover, probe *probe) {
    receiver_destroy(probe->link);
    list_remove(&probe->node);
    memory_free(failover->stream->host.meter, probe, sizeof *probe);
}

void probes_end(failover *failover, list_node *probes) {
    list_each (each, probes, probe, node) probe_end(failover, each);
}

static probe_report describe_self(const failover *failover, const transport *transport) {
    const vote_state *state = &failover->stream->vote_state;
    probe_report own = {state->id,
                        state->run,
                        failover_own_address(failover, transport),
                        state->voter_set,
                        .is_primary = failover->role != ROLE_REPLICA,
                        .is_leader = failover->role == ROLE_LEADER,
                        .primary = failover->primary};
    if (!failover->stream->host.options->announced_host.length) own.address.host[0] = '\0';
    for (size_t i = 0; i < own.voter_set.count; i++)
        own.voter_set.voters[i].address = *discovery_address_of(failover, &state->voter_set.voters[i]);
    return own;
}

const probe_report *probe_run(failover *failover, probe *probe) {
    receiver *link = probe->link;
    if (link->state == DISCONNECTED) return NULL;
    probe->has_connected = !link->link.transport->is_connecting;
    receiver_receive(link);
    if (link->state == ELECTING && !probe->has_asked) {
        probe_report own = describe_self(failover, link->link.transport);
        probe_message room;
        receiver_queue(link, (Wire__Up)UP(PROBE, probe, probe_report_describe(&own, &room)));
        probe->has_asked = true;
    }
    receiver_send(link);
    return link->probe_answer.id ? &link->probe_answer : NULL;
}

void probe_answer(failover *failover, sender *sender, const probe_report *asker) {
    probe_report own = describe_self(failover, sender->link.transport);
    list_each (each, &failover->stream->senders, struct sender, node)
        own.knows_link |= sender_is_replicating(each) && each->vote.run == asker->run && !*each->link.ended;
    probe_message room;
    sender_finish_with(sender, (Wire__Down)DOWN(PROBE, probe, probe_report_describe(&own, &room)));
}
