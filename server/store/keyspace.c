#include "server/store/keyspace.h"

#include "server/store/eviction/use_order.h"
#include "server/store/type_operations.h"
#include "server/store/types/contents.h"
#include "server/store/types/field_deadlines.h"

static slice key_of_entry(const void *entry) { return entry_key(entry); }

/* Expiry and the volatile policies read only the entries that are marked in the table. */
static void *marked_if_expiring(entry *entry) { return table_mark(entry, entry->has_deadline); }

keyspace *keyspace_create(const hash_secret *secret, bool exact_lru, meter *parent) {
    keyspace *created = memory_allocate(NULL, sizeof *created);
    *created = (keyspace){
        .table = table_make(key_of_entry, secret, &created->overhead),
        .deadlines = deadlines_make(&created->overhead),
        .field_deadlines = deadlines_make(&created->overhead),
        .total.parent = parent,
        .lasting.parent = &created->total,
        .expiring.parent = &created->total,
        .overhead.parent = &created->total,
        .link_bytes = exact_lru ? sizeof(use_link) : 0,
    };
    list_init(&created->by_use);
    return created;
}

void keyspace_destroy(keyspace *keyspace) {
    meter_move(&keyspace->total, NULL);
    table *table = &keyspace->table;
    table_reader reader = {0};
    void *entries[TABLE_READ_LIMIT];
    for (size_t count; (count = table_read(table, &reader, entries));) {
        for (size_t i = 0; i < count; i++) {
            entry *entry = entries[i];
            large_value *large = entry_large(entry);
            if (large) {
                meter_move(&large->meter, NULL);
                operations_of(large->type)->free(large);
            }
            keyspace_free_entry(keyspace, entry);
        }
    }
    use_order_end(keyspace);
    table_free(table);
    deadlines_free(&keyspace->deadlines);
    deadlines_free(&keyspace->field_deadlines);
    memory_free(NULL, keyspace, sizeof *keyspace);
}

entry *keyspace_new_entry(const keyspace *keyspace, slice key, value_type type, int64_t deadline_ms,
                          size_t value_length) {
    size_t size = keyspace->link_bytes + entry_size_for(key.length, deadline_ms != NEVER, value_length);
    entry *created = (entry *)((char *)memory_allocate(NULL, size) + keyspace->link_bytes);
    if (keyspace->link_bytes) *use_link_of(created) = (use_link){0};
    entry_init(created, key, type, deadline_ms, value_length);
    return created;
}

static size_t block_size(const keyspace *keyspace, const entry *entry) {
    return keyspace->link_bytes + entry_size(entry);
}

void keyspace_free_entry(const keyspace *keyspace, entry *entry) {
    memory_free(NULL, (char *)entry - keyspace->link_bytes, block_size(keyspace, entry));
}

size_t keyspace_entry_bytes(const keyspace *keyspace, const entry *entry) {
    const large_value *large = entry_large(entry);
    return memory_footprint(block_size(keyspace, entry)) + (large ? large->meter.bytes : 0);
}

static meter *meter_for(keyspace *keyspace, const entry *entry) {
    return entry->has_deadline ? &keyspace->expiring : &keyspace->lasting;
}

static void count_in(keyspace *keyspace, const entry *entry) {
    large_value *large = entry_large(entry);
    meter_add(meter_for(keyspace, entry), memory_footprint(block_size(keyspace, entry)));
    if (large) meter_move(&large->meter, meter_for(keyspace, entry));
    if (large) keyspace->stream_count += entry->type == TYPE_STREAM;
    if (entry_is_compressed(entry)) compressed_totals_count(&keyspace->compressed, entry_string(entry), 1);
    if (!entry->has_deadline) return;
    keyspace->expiring_count++;
    keyspace->deadline_sum_ms += entry_deadline_ms(entry);
}

static void count_out(keyspace *keyspace, const entry *entry) {
    large_value *large = entry_large(entry);
    meter_subtract(meter_for(keyspace, entry), memory_footprint(block_size(keyspace, entry)));
    if (large) meter_move(&large->meter, NULL);
    if (large) keyspace->stream_count -= entry->type == TYPE_STREAM;
    if (entry_is_compressed(entry)) compressed_totals_count(&keyspace->compressed, entry_string(entry), -1);
    if (!entry->has_deadline) return;
    keyspace->expiring_count--;
    keyspace->deadline_sum_ms -= entry_deadline_ms(entry);
}

/* Only an earlier deadline has to be entered: the bucket's lower bound already covers the old one. */
static void index_deadline(keyspace *keyspace, deadlines *index, uint64_t hash, int64_t old_ms, int64_t new_ms) {
    if (new_ms >= old_ms) return;
    if (new_ms < index->earliest_ms)
        deadlines_lower(&keyspace->occupancy->deadlines, (size_t)keyspace->database, new_ms);
    deadlines_lower(index, table_bucket_of(&keyspace->table, hash), new_ms);
}

void keyspace_note_fields(keyspace *keyspace, uint64_t hash, int64_t old_ms, int64_t new_ms) {
    keyspace->expiring_hash_count += new_ms != NEVER;
    keyspace->expiring_hash_count -= old_ms != NEVER;
    index_deadline(keyspace, &keyspace->field_deadlines, hash, old_ms, new_ms);
}

/* When one entry takes another's place. Either may be NULL. */
static inline void replace_fields(keyspace *keyspace, uint64_t hash, const entry *old, const entry *replacement) {
    int64_t old_ms = old ? earliest_field_deadline_ms(old) : NEVER;
    int64_t new_ms = replacement ? earliest_field_deadline_ms(replacement) : NEVER;
    if (old_ms != new_ms) keyspace_note_fields(keyspace, hash, old_ms, new_ms);
}

static inline void count_compressed_fields(keyspace *keyspace, const entry *entry, int sign) {
    if (has_compressed_field(entry)) contents_count_compressed(entry, &keyspace->compressed, sign);
}

/* A bucket that takes entries from another takes its bounds too. */
static void share_bounds(keyspace *keyspace, table_step step) {
    deadlines_lower(&keyspace->deadlines, step.to, deadlines_bound(&keyspace->deadlines, step.from));
    deadlines_lower(&keyspace->field_deadlines, step.to, deadlines_bound(&keyspace->field_deadlines, step.from));
}

void keyspace_insert(keyspace *keyspace, entry *entry, uint64_t hash) {
    if (!keyspace->table.count) occupancy_add(keyspace->occupancy, keyspace->database);
    table_insert(&keyspace->table, marked_if_expiring(entry), hash);
    count_in(keyspace, entry);
    count_compressed_fields(keyspace, entry, 1);
    index_deadline(keyspace, &keyspace->deadlines, hash, NEVER, entry_deadline_ms(entry));
    replace_fields(keyspace, hash, NULL, entry);
    if (keyspace->link_bytes) list_append(&keyspace->by_use, &use_link_of(entry)->node);

    table_step step;
    if (table_grow(&keyspace->table, &step)) share_bounds(keyspace, step);
}

void keyspace_remove(keyspace *keyspace, entry *entry, uint64_t hash) {
    table_remove(&keyspace->table, entry, hash);
    count_out(keyspace, entry);
    count_compressed_fields(keyspace, entry, -1);
    replace_fields(keyspace, hash, entry, NULL);
    if (keyspace->link_bytes) list_remove(&use_link_of(entry)->node);
}

/* Passes on the usage. A write that keeps the deadline, as INCR does, also keeps the mark that a rule gave it. */
static void inherit(const keyspace *keyspace, entry *replacement, const entry *old) {
    if (entry_has_rule_deadline(old) && entry_deadline_ms(old) == entry_deadline_ms(replacement))
        entry_mark_rule_deadline(replacement, true);
    replacement->used_at = old->used_at;
    replacement->frequency = old->frequency;
    if (keyspace->link_bytes) use_link_of(replacement)->sequence = use_link_of(old)->sequence;
}

/* It reads no fields, since an entry that is being resized may have only some of them. */
static void replace_entry(keyspace *keyspace, entry *old, entry *replacement, uint64_t hash) {
    table_replace(&keyspace->table, old, marked_if_expiring(replacement), hash);
    count_out(keyspace, old);
    count_in(keyspace, replacement);
    index_deadline(keyspace, &keyspace->deadlines, hash, entry_deadline_ms(old), entry_deadline_ms(replacement));
    replace_fields(keyspace, hash, old, replacement);
    inherit(keyspace, replacement, old);
    if (!keyspace->link_bytes) return;
    list_append(&use_link_of(old)->node, &use_link_of(replacement)->node);
    list_remove(&use_link_of(old)->node);
}

void keyspace_replace(keyspace *keyspace, entry *old, entry *replacement, uint64_t hash) {
    count_compressed_fields(keyspace, old, -1);
    count_compressed_fields(keyspace, replacement, 1);
    replace_entry(keyspace, old, replacement, hash);
}

/* Moves the entry to a new block, with as much of the payload as both have. */
static entry *rebuild(keyspace *keyspace, entry *old, uint64_t hash, int64_t deadline_ms, size_t value_length,
                      const char *payload, size_t payload_bytes) {
    entry *rebuilt = keyspace_new_entry(keyspace, entry_key(old), old->type, deadline_ms, value_length);
    memcpy(entry_payload(rebuilt), payload, MIN(payload_bytes, entry_payload_bytes(value_length)));
    replace_entry(keyspace, old, rebuilt, hash);
    keyspace_free_entry(keyspace, old);
    return rebuilt;
}

entry *keyspace_set_deadline(keyspace *keyspace, entry *entry, uint64_t hash, int64_t deadline_ms) {
    int64_t old_ms = entry_deadline_ms(entry);
    if (old_ms == deadline_ms) return entry;
    if (old_ms == NEVER || deadline_ms == NEVER)
        return rebuild(keyspace, entry, hash, deadline_ms, entry->value_length, entry_payload(entry), SIZE_MAX);
    memcpy(entry->body, &deadline_ms, sizeof deadline_ms);
    keyspace->deadline_sum_ms += (__int128)deadline_ms - old_ms;
    index_deadline(keyspace, &keyspace->deadlines, hash, old_ms, deadline_ms);
    return entry;
}

entry *keyspace_resize(keyspace *keyspace, entry *entry, uint64_t hash, size_t value_length) {
    size_t old_size = block_size(keyspace, entry);
    if (!memory_fits_in_place(old_size, old_size - entry->value_length + value_length))
        return rebuild(keyspace, entry, hash, entry_deadline_ms(entry), value_length, entry_payload(entry),
                       entry->value_length);
    entry->value_length = value_length;
    return entry;
}

entry *keyspace_enlarge(keyspace *keyspace, entry *entry, uint64_t hash, large_value *value) {
    return rebuild(keyspace, entry, hash, entry_deadline_ms(entry), LARGE_VALUE, (const char *)&value, SIZE_MAX);
}

entry *keyspace_rekey(keyspace *keyspace, entry *entry, uint64_t hash, slice key) {
    struct entry *rekeyed =
        keyspace_new_entry(keyspace, key, entry->type, entry_deadline_ms(entry), entry->value_length);
    memcpy(entry_payload(rekeyed), entry_payload(entry), entry_payload_bytes(entry->value_length));
    inherit(keyspace, rekeyed, entry);
    keyspace_remove(keyspace, entry, hash);
    keyspace_free_entry(keyspace, entry);
    return rekeyed;
}

bool keyspace_shrink(keyspace *keyspace) {
    table_step step;
    if (!table_shrink(&keyspace->table, &step)) return false;
    share_bounds(keyspace, step);
    deadlines_tighten(&keyspace->deadlines, step.from, NEVER);
    deadlines_tighten(&keyspace->field_deadlines, step.from, NEVER);
    return true;
}

static entry *move_entry(const keyspace *keyspace, entry *old, mover *mover) {
    char *block = memory_move(mover, (char *)old - keyspace->link_bytes, block_size(keyspace, old));
    entry *moved = (entry *)(block + keyspace->link_bytes);
    if (keyspace->link_bytes) list_relink(&use_link_of(moved)->node);
    large_value *large = entry_large(moved);
    if (!large) return moved;
    large = operations_of(large->type)->defragment(large, mover);
    memcpy(entry_payload(moved), &large, sizeof(large_value *));
    return moved;
}

void keyspace_move_bucket(keyspace *keyspace, size_t bucket, mover *mover) {
    table *table = &keyspace->table;
    if (bucket + 2 < table->buckets.count) table_prefetch_items(table, bucket + 2);
    table_move_bucket(table, bucket, mover);
    deadlines_move(&keyspace->deadlines, bucket, mover);
    deadlines_move(&keyspace->field_deadlines, bucket, mover);
    for (size_t i = table_bucket_size(table, bucket); i-- > 0;) {
        entry *moved = move_entry(keyspace, table_bucket_item(table, bucket, i), mover);
        table_bucket_replace(table, bucket, i, marked_if_expiring(moved));
    }
}
