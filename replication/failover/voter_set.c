#include "replication/failover/voter_set.h"

#include <stdio.h>

voter_names voters_named(const voter *voters, size_t count) {
    voter_names names = {0};
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += (size_t)snprintf(names.text + length, sizeof names.text - length, "%s%s", i ? " " : "",
                                   endpoint_named(&voters[i].address).text);
    return names;
}

bool voter_set_includes(const voter_set *voter_set, uint64_t id) {
    for (size_t i = 0; i < voter_set->count; i++)
        if (voter_set->voters[i].id == id) return true;
    return false;
}

bool voter_sets_overlap(const voter_set *one, const voter_set *other) {
    for (size_t i = 0; i < one->count; i++)
        if (voter_set_includes(other, one->voters[i].id)) return true;
    return false;
}

/* The first two voters are in both the old three and the new. */
static uint64_t median_with(const uint64_t *numbers, size_t third) {
    return MAX(MIN(numbers[0], numbers[1]), MIN(MAX(numbers[0], numbers[1]), numbers[third]));
}

uint64_t voter_set_reach(const voter_set *voter_set, const uint64_t numbers[static VOTER_SET_LIMIT]) {
    return MIN(median_with(numbers, JOINING), median_with(numbers, voter_set->count - 1));
}

static bool elects_with(const vote *votes, size_t third) {
    int full = (votes[0] == FULL_VOTE) + (votes[1] == FULL_VOTE) + (votes[third] == FULL_VOTE);
    return full >= 2 || (votes[0] && votes[1] && votes[third]);
}

bool voter_set_elects(const voter_set *voter_set, const vote votes[static VOTER_SET_LIMIT]) {
    return elects_with(votes, JOINING) && elects_with(votes, voter_set->count - 1);
}

Wire__VoterSet *voter_set_describe(const voter_set *voter_set, voter_set_message *room) {
    for (size_t i = 0; i < voter_set->count; i++) {
        Wire__Voter *voter = room->pointers[i] = &room->voters[i];
        wire__voter__init(voter);
        voter->id = voter_set->voters[i].id;
        voter->host = (char *)voter_set->voters[i].address.host;
        voter->port = (uint32_t)voter_set->voters[i].address.port;
        voter->feature_level = voter_set->voters[i].feature_level;
    }
    wire__voter_set__init(&room->voter_set);
    room->voter_set.group = voter_set->group;
    room->voter_set.term = voter_set->term;
    room->voter_set.revision = voter_set->revision;
    room->voter_set.n_voters = voter_set->count;
    room->voter_set.voters = room->pointers;
    return &room->voter_set;
}

bool voter_set_read(voter_set *voter_set, const Wire__VoterSet *message) {
    *voter_set = (struct voter_set){0};
    if (!message) return true;
    size_t count = message->n_voters;
    if (message->term > TERM_LIMIT || (count && count != VOTER_COUNT && count != VOTER_SET_LIMIT)) return false;
    voter_set->group = message->group;
    voter_set->term = message->term;
    voter_set->revision = message->revision;
    for (; voter_set->count < count; voter_set->count++) {
        const Wire__Voter *read = message->voters[voter_set->count];
        if (!is_host_name(slice_of(read->host)) || read->port > UINT16_MAX || voter_set_includes(voter_set, read->id))
            return false;
        voter *voter = &voter_set->voters[voter_set->count];
        *voter = (struct voter){read->id, {.port = (int)read->port}, read->feature_level};
        snprintf(voter->address.host, sizeof voter->address.host, "%s", read->host);
    }
    return true;
}
