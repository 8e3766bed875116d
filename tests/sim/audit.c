#include "tests/sim/audit.h"

/* A node is looked at whenever its offset has moved, and in one of so many other turns. */
enum { IDLE_TURNS = 37 };

typedef struct state {
    history position;
    uint64_t digest;
} state;

static bool is_on_line(const repl_stream *stream, const history *position) {
    Wire__History message = WIRE__HISTORY__INIT;
    message.id = field_of_slice(slice_of(position->id));
    message.end = position->end;
    return lineage_holds(&stream->lineage, repl_stream_offset(stream), &message);
}

/* NULL for an offset that its primary only passed in the middle of a turn. */
static const state *state_at(const audit *audit, const repl_stream *stream) {
    for (size_t i = BUFFER_COUNT(&audit->states, state); i-- > 0;) {
        const state *each = &BUFFER_ITEMS(&audit->states, state)[i];
        if (each->position.end == repl_stream_offset(stream) && is_on_line(stream, &each->position)) return each;
    }
    return NULL;
}

/* A replica that finds its data wrong syncs anew, which would hide the fault. */
static void check_link(const receiver *receiver, int number) {
    static const char *const mishaps[] = {
        "the connection was",  "connecting timed out", "it has ", "it is ", "this node ", "it belongs to another group",
        "it still has a link", "another running node"};
    if (!receiver || !*receiver->problem) return;
    for (size_t i = 0; i < COUNT_OF(mishaps); i++)
        if (starts_with(receiver->problem, mishaps[i])) return;
    ck_abort_msg("Node %d lost its link: %s", number, receiver->problem);
}

static void after_turn(void *context, int number) {
    audit *audit = context;
    const node *node = cluster_node(audit->cluster, number);
    const repl_stream *stream = node->stream;
    check_link(cluster_receiver(audit->cluster, number), number);
    if (!node->dataset.dataset.is_whole || !stream->is_recording) {
        audit->seen_offsets[number] = UINT64_MAX;
        return;
    }
    if (audit->seen_offsets[number] == repl_stream_offset(stream) && ++audit->turns % IDLE_TURNS) return;
    audit->seen_offsets[number] = repl_stream_offset(stream);
    EXPECT(batch_is_empty(&stream->unsealed));

    const state *known = state_at(audit, stream);
    if (known) {
        if (known->digest != cluster_digest(audit->cluster, number))
            ck_abort_msg("Node %d differs from its primary at offset %" PRIu64, number, repl_stream_offset(stream));
        audit->comparisons += !repl_stream_is_primary(stream);
    } else if (repl_stream_is_primary(stream)) {
        state *added = BUFFER_PUSH(&audit->states, state);
        *added = (state){stream->lineage.histories[0], cluster_digest(audit->cluster, number)};
        added->position.end = repl_stream_offset(stream);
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
