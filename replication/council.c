#include "replication/council.h"

#include <stdio.h>

bool council_includes(const council *council, uint64_t id) {
    for (size_t i = 0; i < council->count; i++)
        if (council->voters[i].id == id) return true;
    return false;
}

/* The first two voters are in both the old three and the new. */
static uint64_t median_with(const uint64_t *numbers, size_t third) {
    return MAX(MIN(numbers[0], numbers[1]), MIN(MAX(numbers[0], numbers[1]), numbers[third]));
}

uint64_t council_reach(const council *council, const uint64_t numbers[static COUNCIL_LIMIT]) {
    return MIN(median_with(numbers, JOINING), median_with(numbers, council->count - 1));
}

static bool elects_with(const vote *votes, size_t third) {
    int full = (votes[0] == FULL_VOTE) + (votes[1] == FULL_VOTE) + (votes[third] == FULL_VOTE);
    return full >= 2 || (votes[0] && votes[1] && votes[third]);
}

bool council_elects(const council *council, const vote votes[static COUNCIL_LIMIT]) {
    return elects_with(votes, JOINING) && elects_with(votes, council->count - 1);
}

Wire__Council *council_describe(const council *council, council_message *room) {
    for (size_t i = 0; i < council->count; i++) {
        Wire__Voter *voter = room->pointers[i] = &room->voters[i];
        wire__voter__init(voter);
        voter->id = council->voters[i].id;
        voter->host = (char *)council->voters[i].address.host;
        voter->port = (uint32_t)council->voters[i].address.port;
    }
    wire__council__init(&room->council);
    room->council.term = council->term;
    room->council.revision = council->revision;
    room->council.n_voters = council->count;
    room->council.voters = room->pointers;
    return &room->council;
}

bool council_read(council *council, const Wire__Council *message) {
    *council = (struct council){0};
    if (!message) return true;
    size_t count = message->n_voters;
    if (message->term > TERM_LIMIT || (count && count != VOTER_COUNT && count != COUNCIL_LIMIT)) return false;
    council->term = message->term;
    council->revision = message->revision;
    for (; council->count < count; council->count++) {
        const Wire__Voter *read = message->voters[council->count];
        if (!is_host_name(slice_of(read->host)) || read->port > UINT16_MAX || council_includes(council, read->id))
            return false;
        voter *voter = &council->voters[council->count];
        *voter = (struct voter){read->id, {.port = (int)read->port}};
        snprintf(voter->address.host, sizeof voter->address.host, "%s", read->host);
    }
    return true;
}

void standing_learn(standing *standing, const council *council) {
    if (!council_is_newer(council, &standing->council)) return;
    standing->council = *council;
    standing->promised = MAX(standing->promised, council->term);
    standing->is_saved = false;
}
