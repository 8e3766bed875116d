#include "server/store/journal.h"

#include "common/invariant.h"
#include "server/store/store.h"

/* In the undo log, the saved record's strings come first and this follows, so that the log reads backwards. */
typedef struct undo_step {
    undo_function *undo;
    void *object;
    size_t object_bytes;
    int64_t number, count;
    uint32_t key_length, member_length, value_length;
    int database;
} undo_step;

void journal_init(journal *journal, memory_account *account) {
    *journal = (struct journal){.undo = {.steps.meter = &journal->undo.held, .held.parent = &account->scripts}};
    list_init(&journal->observers);
    batch_init(&journal->notices, &account->clients);
    batch_init(&journal->hidden, &account->clients);
}

void journal_free(journal *journal) {
    batch_free(&journal->notices);
    batch_free(&journal->hidden);
    buffer_free(&journal->undo.steps);
}

void store_observe(store *store, observer *observer, bool observing) {
    if (observing)
        list_append(&store->journal.observers, &observer->node);
    else
        list_remove(&observer->node);
}

static void tell_observers(journal *journal) {
    batch_reader reader = batch_read(&journal->notices);
    for (record notice; batch_next(&reader, &notice);)
        list_each (each, &journal->observers, observer, node) each->tell(each, &notice);
    batch_clear(&journal->notices);
}

void store_commit(store *store) {
    journal *journal = &store->journal;
    if (journal->group_depth) return;
    if (store->compression.plain_copies) store_release_plain_copies(store, 0);
    if (!batch_is_empty(&journal->hidden)) expiry_reclaim_hidden(store);
    if (!batch_is_empty(&journal->notices)) tell_observers(journal);
}

void store_begin_group(store *store) {
    if (store->journal.group_depth++) return;
    store->journal.pinned_at = *store->now;
    store->now = &store->journal.pinned_at;
}

void store_end_group(store *store) {
    if (--store->journal.group_depth == 0) store->now = store->host.now;
}

static size_t queued_bytes(const journal *journal) {
    return batch_bytes(&journal->notices) + (journal->records ? batch_bytes(journal->records) : 0);
}

static size_t held_bytes(const store *store) { return store->used.bytes + store->journal.undo.held.bytes; }

void store_begin_undo(store *store) {
    journal *journal = &store->journal;
    INVARIANT(journal->group_depth && journal->undo.depth < SAVEPOINT_LIMIT);
    journal->undo.savepoints[journal->undo.depth++] = (savepoint){
        .step_bytes = journal->undo.steps.length,
        .used_bytes = store->used.bytes,
        .records = journal->records ? batch_end(journal->records) : (batch_mark){0},
        .notices = batch_end(&journal->notices),
        .held_bytes = held_bytes(store),
        .record_bytes = queued_bytes(journal),
        .expired_lazy = store->counters.expired_lazy,
        .expired_active = store->counters.expired_active,
        .expired_fields = store->counters.expired_fields,
        .changes = store->counters.changes,
        .noted_removals = journal->noted_removals,
    };
}

void journal_save(journal *journal, undo_function *undo, const record *saved, void *object, size_t object_bytes) {
    size_t string_bytes = saved->key.length + saved->member.length + saved->value.length;
    char *end = slice_copy(buffer_extend(&journal->undo.steps, string_bytes + sizeof(undo_step)), saved->key);
    if (saved->member.length) end = slice_copy(end, saved->member);
    if (saved->value.length) end = slice_copy(end, saved->value);
    undo_step step = {
        .undo = undo,
        .object = object,
        .object_bytes = object_bytes,
        .number = saved->number,
        .count = saved->count,
        .key_length = (uint32_t)saved->key.length,
        .member_length = (uint32_t)saved->member.length,
        .value_length = (uint32_t)saved->value.length,
        .database = saved->database,
    };
    memcpy(end, &step, sizeof step);
    if (!object) return;
    journal->undo.object_count++;
    meter_add(&journal->undo.held, object_bytes);
}

static slice take_last(buffer *steps, size_t length) {
    steps->length -= length;
    return (slice){steps->data + steps->length, length};
}

static void finish_last_step(store *store, bool rolling_back) {
    journal *journal = &store->journal;
    undo_step step;
    memcpy(&step, take_last(&journal->undo.steps, sizeof step).data, sizeof step);
    record saved = {.database = step.database, .number = step.number, .count = step.count};
    saved.value = take_last(&journal->undo.steps, step.value_length);
    saved.member = take_last(&journal->undo.steps, step.member_length);
    saved.key = take_last(&journal->undo.steps, step.key_length);
    if (step.object) {
        journal->undo.object_count--;
        meter_subtract(&journal->undo.held, step.object_bytes);
    }
    if (rolling_back || step.object) step.undo(store, &saved, step.object, rolling_back);
}

void store_keep_changes(store *store) {
    journal *journal = &store->journal;
    if (--journal->undo.depth) return;
    while (journal->undo.object_count) finish_last_step(store, false);
    buffer_clear(&journal->undo.steps);
}

void store_roll_back(store *store) {
    journal *journal = &store->journal;
    int depth = journal->undo.depth - 1;
    const savepoint *start = &journal->undo.savepoints[depth];
    journal->undo.depth = 0; /* undoing a change saves no step of its own */
    while (journal->undo.steps.length > start->step_bytes) finish_last_step(store, true);
    journal->undo.depth = depth;
    if (!depth) {
        buffer_clear(&journal->undo.steps);
        store->eviction.undone_bytes += MAX(store->used.bytes, start->used_bytes) - start->used_bytes;
    }

    if (journal->records) batch_truncate(journal->records, start->records);
    batch_truncate(&journal->notices, start->notices);
    store->counters.expired_lazy = start->expired_lazy;
    store->counters.expired_active = start->expired_active;
    store->counters.expired_fields = start->expired_fields;
    store->counters.changes = start->changes;
    journal->noted_removals = start->noted_removals;
}

size_t store_undoable_bytes(const store *store) {
    const journal *journal = &store->journal;
    const savepoint *start = &journal->undo.savepoints[journal->undo.depth - 1];
    return MAX(held_bytes(store), start->held_bytes) - start->held_bytes + queued_bytes(journal) - start->record_bytes;
}
