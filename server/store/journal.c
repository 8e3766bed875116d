#include "server/store/journal.h"

#include "common/invariant.h"
#include "server/store/store.h"

/* In the undo log, the saved record's strings come first and this follows, so that the log reads backwards. */
typedef struct undo_step {
    undo_function *undo;
    record saved; /* only the lengths of its strings hold */
    void *object;
    size_t object_bytes;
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

void store_begin_undo(store *store) {
    journal *journal = &store->journal;
    INVARIANT(journal->group_depth && !journal->undo.is_open);
    journal->undo.is_open = true;
    if (journal->records) journal->undo.records = batch_end(journal->records);
    journal->undo.notices = batch_end(&journal->notices);
    journal->undo.used_bytes = store->used.bytes;
    journal->undo.record_bytes = queued_bytes(journal);
    journal->undo.expired_lazy = store->counters.expired_lazy;
    journal->undo.changes = store->counters.changes;
}

void journal_save(journal *journal, undo_function *undo, const record *saved, void *object, size_t object_bytes) {
    undo_step step = {undo, *saved, object, object_bytes};
    buffer_append(&journal->undo.steps, saved->key);
    buffer_append(&journal->undo.steps, saved->member);
    buffer_append(&journal->undo.steps, saved->value);
    buffer_append(&journal->undo.steps, (slice){(const char *)&step, sizeof step});
    meter_add(&journal->undo.held, object_bytes);
}

static const char *take_last(buffer *steps, size_t length) {
    steps->length -= length;
    return steps->data + steps->length;
}

static void close_undo(store *store, bool rolling_back) {
    journal *journal = &store->journal;
    buffer *steps = &journal->undo.steps;
    journal->undo.is_open = false;
    while (steps->length) {
        undo_step step;
        memcpy(&step, take_last(steps, sizeof step), sizeof step);
        step.saved.value.data = take_last(steps, step.saved.value.length);
        step.saved.member.data = take_last(steps, step.saved.member.length);
        step.saved.key.data = take_last(steps, step.saved.key.length);
        meter_subtract(&journal->undo.held, step.object_bytes);
        if (rolling_back || step.object) step.undo(store, &step.saved, step.object, rolling_back);
    }
    buffer_clear(steps);
}

void store_keep_changes(store *store) { close_undo(store, false); }

void store_roll_back(store *store) {
    journal *journal = &store->journal;
    close_undo(store, true);
    if (journal->records) batch_truncate(journal->records, journal->undo.records);
    batch_truncate(&journal->notices, journal->undo.notices);
    store->counters.expired_lazy = journal->undo.expired_lazy;
    store->counters.changes = journal->undo.changes;
}

size_t store_undoable_bytes(const store *store) {
    const journal *journal = &store->journal;
    size_t held_bytes = store->used.bytes + journal->undo.held.bytes;
    size_t growth_bytes = held_bytes > journal->undo.used_bytes ? held_bytes - journal->undo.used_bytes : 0;
    return growth_bytes + queued_bytes(journal) - journal->undo.record_bytes;
}
