#include "tests/sim/audit.h"

/* A node is looked at whenever its offset has moved, and in one of so many other turns. */
enum { IDLE_TURNS = 37 };

typedef struct state {
    history position;
    uint64_t digest;
} state;

static bool is_on_line(const feed *feed, const history *position) {
    Wire__History message = WIRE__HISTORY__INIT;
    message.id = field_of_slice(slice_of(position->id));
    message.end = position->end;
    return line_holds(&feed->line, feed_offset(feed), &message);
}

/* NULL for an offset that its primary only passed in the middle of a turn. */
static const state *state_at(const audit *audit, const feed *feed) {
    for (size_t i = BUFFER_COUNT(&audit->states, state); i-- > 0;) {
        const state *each = &BUFFER_ITEMS(&audit->states, state)[i];
        if (each->position.end == feed_offset(feed) && is_on_line(feed, &each->position)) return each;
    }
    return NULL;
}

/* A replica that finds its data wrong syncs anew, which would hide the fault. */
static void check_link(const receiver *receiver, int number) {
    static const char *const mishaps[] = {"the connection was", "connecting timed out", "it has ", "it is ",
                                          "this node "};
    if (!receiver || !*receiver->problem) return;
    for (size_t i = 0; i < COUNT_OF(mishaps); i++)
        if (starts_with(receiver->problem, mishaps[i])) return;
    ck_abort_msg("Node %d lost its link: %s", number, receiver->problem);
}

static void after_turn(void *context, int number) {
    audit *audit = context;
    const node *node = cluster_node(audit->cluster, number);
    const feed *feed = node->feed;
    check_link(cluster_receiver(audit->cluster, number), number);
    if (!node->dataset.dataset.is_whole || !feed->is_recording) {
        audit->seen_offsets[number] = UINT64_MAX;
        return;
    }
    if (audit->seen_offsets[number] == feed_offset(feed) && ++audit->turns % IDLE_TURNS) return;
    audit->seen_offsets[number] = feed_offset(feed);
    EXPECT(batch_is_empty(&feed->unsealed));

    const state *known = state_at(audit, feed);
    if (known) {
        if (known->digest != cluster_digest(audit->cluster, number))
            ck_abort_msg("Node %d differs from its primary at offset %" PRIu64, number, feed_offset(feed));
        audit->comparisons += !feed->is_primary;
    } else if (feed->is_primary) {
        state *added = BUFFER_PUSH(&audit->states, state);
        *added = (state){feed->line.histories[0], cluster_digest(audit->cluster, number)};
        added->position.end = feed_offset(feed);
    }
}

void audit_start(audit *audit, cluster *cluster) {
    *audit = (struct audit){cluster};
    cluster->after_turn = after_turn;
    cluster->context = audit;
}

void audit_stop(audit *audit) {
    audit->cluster->after_turn = NULL;
    buffer_free(&audit->states);
}
