#include "server/store/types/contents.h"

#include "server/store/edit.h"
#include "server/store/types/builder.h"
#include "server/store/types/field_deadlines.h"

enum { EXPIRING_LIMIT = 64 };

entry *contents_create(const key_ref *ref, value_type type, int64_t deadline_ms) {
    size_t length = sizeof(small_count) + (type == TYPE_LIST ? sizeof(shortcut) : 0);
    entry *created = keyspace_new_entry(ref->keyspace, ref->key, type, deadline_ms, length);
    memset(entry_payload(created), 0, length);
    if (type == TYPE_SET) memcpy(entry_payload(created), &(small_count){HAS_ONLY_INTEGERS}, sizeof(small_count));
    return created;
}

entry *contents_copy(const key_ref *ref, const entry *from) {
    entry *copy = keyspace_new_entry(ref->keyspace, ref->key, from->type, entry_deadline_ms(from), from->value_length);
    if (large_of(from))
        memcpy(entry_payload(copy), &(large_value *){&large_collection_copy(large_of(from))->base},
               sizeof(large_value *));
    else
        memcpy(entry_payload(copy), entry_payload(from), from->value_length);
    return copy;
}

static void set_small_header(entry *collection, unsigned header) {
    memcpy(entry_payload(collection), &(small_count){(small_count)header}, sizeof(small_count));
}

/* `item` stands for `added` items. */
static void splice_small_items(key_ref *ref, spot spot, size_t removed, const item *item, size_t added) {
    shortcuts_shift(small_shortcuts(ref->entry), spot, removed, added, item_size(item));
    size_t old_bytes = small_run(ref->entry).bytes, start = ref->entry->value_length - old_bytes;
    size_t length = ref->entry->value_length - spot.bytes + item_size(item);
    if (item_size(item) > spot.bytes) ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, length);
    set_small_header(ref->entry, (unsigned)(small_header(ref->entry) - removed + added));
    run_splice((run){entry_payload(ref->entry) + start, old_bytes}, spot, item);
    if (item_size(item) < spot.bytes) ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, length);
}

static void splice_small(key_ref *ref, spot spot, size_t removed, const item *item) {
    splice_small_items(ref, spot, removed, item, item != NULL);
}

static spot small_span(const entry *collection, size_t position, size_t count) {
    return shortcuts_span(small_shortcuts(collection), small_run(collection), position, count);
}

/* The keyspace is told between the resizes, since it reads the header of an entry that it moves. */
static void set_small_earliest(key_ref *ref, int64_t earliest_ms) {
    int64_t old_ms = small_earliest_ms(ref->entry);
    size_t run_bytes = small_run(ref->entry).bytes, short_length = sizeof(small_count) + run_bytes;
    if (old_ms == NEVER)
        ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, short_length + PACKED_DEADLINE_BYTES);
    char *packed = entry_payload(ref->entry) + sizeof(small_count);
    if (old_ms == NEVER) memmove(packed + PACKED_DEADLINE_BYTES, packed, run_bytes);
    if (earliest_ms == NEVER)
        memmove(packed, packed + PACKED_DEADLINE_BYTES, run_bytes);
    else
        deadline_pack(packed, earliest_ms);
    if (old_ms == NEVER || earliest_ms == NEVER) set_small_header(ref->entry, small_header(ref->entry) ^ HAS_DEADLINES);
    keyspace_note_fields(ref->keyspace, ref->hash, old_ms, earliest_ms);
    if (earliest_ms == NEVER) ref->entry = keyspace_resize(ref->keyspace, ref->entry, ref->hash, short_length);
}

/* After a field of a small hash has changed its deadline. NEVER also stands for a field that is added or removed. */
static void replace_small_deadline(key_ref *ref, int64_t old_ms, int64_t new_ms) {
    if (old_ms == new_ms) return;
    int64_t earliest_ms = small_earliest_ms(ref->entry);
    if (new_ms < earliest_ms)
        set_small_earliest(ref, new_ms);
    else if (old_ms == earliest_ms)
        set_small_earliest(ref, run_tally_deadlines(small_run(ref->entry), 0).earliest_ms);
}

static int64_t small_deadline_at(const entry *collection, spot found) {
    bool may_have_one = small_header(collection) & HAS_DEADLINES && found.bytes;
    return may_have_one ? item_deadline_ms(small_run(collection).items + found.offset) : NEVER;
}

void contents_count_compressed(const entry *hash, compressed_totals *totals, int sign) {
    if (large_of(hash)) {
        compressed_totals_add(totals, large_of(hash)->compressed, sign);
        return;
    }
    run fields = small_run(hash);
    for (const char *item = fields.items; item < fields.items + fields.bytes; item = item_end(item, TYPE_HASH)) {
        slice value = item_compressed_value(item);
        if (value.length) compressed_totals_count(totals, value, sign);
    }
}

/* Counts a value that comes or goes. An empty one stands for a plain value. */
static void count_compressed(const key_ref *ref, slice value, int sign) {
    if (!value.length) return;
    compressed_totals_count(&ref->keyspace->compressed, value, sign);
    if (large_of(ref->entry)) large_count_compressed(large_of(ref->entry), value, sign);
}

static size_t saved_bytes(slice compressed) { return compressed_plain_length(compressed) - compressed.length; }

/* What compression saves in a small hash, apart from a field at this spot. */
static size_t small_saved_bytes(const entry *hash, spot apart) {
    run fields = small_run(hash);
    size_t bytes = 0;
    for (const char *item = fields.items; item < fields.items + fields.bytes; item = item_end(item, TYPE_HASH)) {
        slice value = item_compressed_value(item);
        if (value.length && !(apart.bytes && item == fields.items + apart.offset)) bytes += saved_bytes(value);
    }
    return bytes;
}

/* Before the field at this spot of a small hash goes. The hash loses its mark with its last compressed value. */
static void uncount_small(const key_ref *ref, spot found) {
    if (!(small_header(ref->entry) & HAS_COMPRESSED) || !found.bytes) return;
    run fields = small_run(ref->entry);
    const char *going = fields.items + found.offset;
    if (!item_compressed_value(going).length) return;
    count_compressed(ref, item_compressed_value(going), -1);
    for (const char *item = fields.items; item < fields.items + fields.bytes; item = item_end(item, TYPE_HASH))
        if (item != going && item_compressed_value(item).length) return;
    set_small_header(ref->entry, small_header(ref->entry) & ~(unsigned)HAS_COMPRESSED);
}

static size_t plain_length_with(const entry *collection, spot replaced, const item *item) {
    size_t length = collection->value_length - replaced.bytes + item_size(item);
    if (item->second.first == CELL_COMPRESSED) length += saved_bytes(item->second.tail);
    if (small_header(collection) & HAS_COMPRESSED) length += small_saved_bytes(collection, replaced);
    return length;
}

static bool fits_in_entry(const entry *collection, spot replaced, const item *item) {
    return is_small_length(plain_length_with(collection, replaced, item));
}

/* Commands about deadlines tend to name many fields, and to look each up more than once. So a hash that is given a
 * deadline is scanned only while it is short. */
static bool is_short_enough_for(const entry *hash, int64_t deadline_ms) {
    return deadline_ms == NEVER || small_run(hash).count < EXPIRING_LIMIT;
}

static bool stays_small(const entry *collection, spot replaced, const item *item) {
    return (replaced.bytes || small_run(collection).count < small_count_limit(collection->type, item)) &&
           fits_in_entry(collection, replaced, item);
}

static void enlarge(key_ref *ref) {
    run members = small_run(ref->entry);
    bool needs_puts = small_header(ref->entry) & (HAS_DEADLINES | HAS_COMPRESSED); /* a builder knows neither */
    const hash_secret *secret = ref->store->host.data_secret;
    large_collection *large =
        needs_puts ? large_collection_create(TYPE_HASH, secret) : build_large_from(members, secret);
    member each;
    for (const char *item = members.items; large->count < members.count;) {
        item = item_read(item, TYPE_HASH, &each);
        large_put(large, &each);
        if (each.is_compressed) large_count_compressed(large, each.value, 1);
    }
    ref->entry = keyspace_enlarge(ref->keyspace, ref->entry, ref->hash, &large->base);
}

static void put_small(key_ref *ref, spot found, const item *put, const member *member) {
    value_type type = ref->entry->type;
    if (type == TYPE_SORTED_SET) {
        bound at = bound_at(member->score, member->name);
        if (found.bytes) splice_small(ref, found, 1, NULL);
        found = run_seek(small_run(ref->entry), &at);
    }
    if (!cell_holds_integer(&put->name))
        set_small_header(ref->entry, small_header(ref->entry) & ~(unsigned)HAS_ONLY_INTEGERS);
    int64_t old_ms = small_deadline_at(ref->entry, found);
    uncount_small(ref, found);
    if (put->second.first == CELL_COMPRESSED) {
        count_compressed(ref, member->value, 1);
        set_small_header(ref->entry, small_header(ref->entry) | HAS_COMPRESSED);
    }
    splice_small(ref, found, found.bytes != 0, put);
    if (type == TYPE_HASH) replace_small_deadline(ref, old_ms, member->deadline_ms);
}

/* After a change to a large collection, whose fields' earliest deadline was `old_ms`. */
static void note_large_deadlines(const key_ref *ref, int64_t old_ms) {
    int64_t new_ms = earliest_field_deadline_ms(ref->entry);
    if (new_ms != old_ms) keyspace_note_fields(ref->keyspace, ref->hash, old_ms, new_ms);
}

static inline cell small_value_cell(const member *field) {
    cell made = field->is_compressed ? cell_of_compressed(field->value) : cell_of_text(field->value);
    cell_add_deadline(&made, field->deadline_ms);
    return made;
}

put_result contents_put(key_ref *ref, const member *member, member_saver *save) {
    EDIT_PREPARE(ref, CHANGE_MEMBER, .name = member->name);
    struct member old;
    if (!large_of(ref->entry)) {
        item put = {cell_of_text(member->name)};
        if (ref->entry->type == TYPE_HASH) put.second = small_value_cell(member);
        if (ref->entry->type == TYPE_SORTED_SET) put.second = cell_of_score(member->score);
        run members = small_run(ref->entry);
        spot found = small_find(members, member->name);
        if (found.bytes && item_is_current(members.items + found.offset, members.type, member)) return PUT_NOTHING;
        if (stays_small(ref->entry, found, &put) &&
            (members.type != TYPE_HASH || is_short_enough_for(ref->entry, member->deadline_ms))) {
            if (save && found.bytes) item_read(members.items + found.offset, members.type, &old);
            if (save) save(ref, member->name, found.bytes ? &old : NULL);
            put_small(ref, found, &put, member);
            return found.bytes ? PUT_REPLACED : PUT_ADDED;
        }
        enlarge(ref);
    }
    if (save) save(ref, member->name, collection_find(ref->entry, member->name, &old) ? &old : NULL);
    int64_t old_ms = earliest_field_deadline_ms(ref->entry);
    const char *replaced = large_of(ref->entry)->compressed ? large_find(large_of(ref->entry), member->name) : NULL;
    if (ref->entry->type == TYPE_HASH && member->is_compressed) count_compressed(ref, member->value, 1);
    if (replaced) count_compressed(ref, item_compressed_value(replaced), -1);
    put_result result = large_put(large_of(ref->entry), member);
    note_large_deadlines(ref, old_ms);
    return result;
}

void contents_recode(key_ref *ref, const member *field) {
    if (!large_of(ref->entry)) {
        item put = {cell_of_text(field->name), small_value_cell(field)};
        spot found = small_find(small_run(ref->entry), field->name);
        if (small_deadline_at(ref->entry, found) == field->deadline_ms &&
            plain_length_with(ref->entry, found, &put) < LARGE_VALUE) {
            EDIT_PREPARE(ref, CHANGE_MEMBER, .name = field->name);
            put_small(ref, found, &put, field);
            return;
        }
    }
    contents_put(ref, field, NULL);
}

void contents_set_deadline(key_ref *ref, slice name, int64_t deadline_ms) {
    EDIT_PREPARE(ref, CHANGE_MEMBER, .name = name);
    if (!large_of(ref->entry)) {
        run fields = small_run(ref->entry);
        spot found = run_find(fields, name, 0), replaced = run_deadline_spot(fields, found);
        item prefix = item_of_deadline(deadline_ms);
        if (item_size(&prefix) <= replaced.bytes ||
            (fits_in_entry(ref->entry, replaced, &prefix) && is_short_enough_for(ref->entry, deadline_ms))) {
            int64_t old_ms = small_deadline_at(ref->entry, found);
            splice_small(ref, replaced, 1, &prefix);
            replace_small_deadline(ref, old_ms, deadline_ms);
            return;
        }
        enlarge(ref);
    }
    int64_t old_ms = earliest_field_deadline_ms(ref->entry);
    large_set_deadline(large_of(ref->entry), name, deadline_ms);
    note_large_deadlines(ref, old_ms);
}

static void prepare_removal(const key_ref *ref, slice name, const char *item, removal_saver *save) {
    EDIT_PREPARE(ref, CHANGE_MEMBER_REMOVAL, .name = name);
    if (save) save(ref, name, item);
}

bool contents_remove(key_ref *ref, slice name, removal_saver *save) {
    if (large_of(ref->entry)) {
        lookup found = large_look_up(large_of(ref->entry), name);
        if (!found.item) return false;
        prepare_removal(ref, name, found.item, save);
        int64_t old_ms = earliest_field_deadline_ms(ref->entry);
        if (large_of(ref->entry)->compressed) count_compressed(ref, item_compressed_value(found.item), -1);
        large_remove(large_of(ref->entry), &found, name);
        note_large_deadlines(ref, old_ms);
        return true;
    }
    run members = small_run(ref->entry);
    spot found = small_find(members, name);
    if (!found.bytes) return false;
    prepare_removal(ref, name, members.items + found.offset, save);
    int64_t old_ms = small_deadline_at(ref->entry, found);
    uncount_small(ref, found);
    splice_small(ref, found, 1, NULL);
    replace_small_deadline(ref, old_ms, NEVER);
    return true;
}

void contents_cut_small(key_ref *ref, spot items, size_t count) { splice_small(ref, items, count, NULL); }

void contents_insert(key_ref *ref, size_t position, slice element) {
    EDIT_PREPARE(ref, CHANGE_ELEMENTS, .position = position, .inserted = 1);
    if (!large_of(ref->entry)) {
        item inserted = {cell_of_text(element)};
        if (stays_small(ref->entry, (spot){0}, &inserted)) {
            splice_small(ref, small_span(ref->entry, position, 0), 0, &inserted);
            return;
        }
        enlarge(ref);
    }
    large_insert(large_of(ref->entry), position, element);
}

/* Returns how many of the elements the list has taken while staying small. They are spliced in together. */
static size_t push_small(key_ref *ref, const slice *elements, size_t count, bool is_right) {
    char packed[LARGE_VALUE], *start = is_right ? packed : packed + sizeof packed, *end = start;
    size_t taken = 0, room = LARGE_VALUE - ref->entry->value_length;
    for (; taken < count; taken++) {
        cell next = cell_of_text(elements[taken]);
        if ((size_t)(end - start) + cell_size(&next) + PACKED_DEADLINE_BYTES >= room) break;
        if (is_right)
            end = cell_write(end, &next);
        else
            cell_write(start -= cell_size(&next), &next);
    }
    splice_small_items(ref, small_span(ref->entry, is_right ? collection_count(ref->entry) : 0, 0), 0,
                       &(item){{.tail = {start, (size_t)(end - start)}}}, taken);
    return taken;
}

void contents_push(key_ref *ref, const slice *elements, size_t count, bool is_right) {
    size_t held = collection_count(ref->entry), taken = 0;
    EDIT_PREPARE(ref, CHANGE_ELEMENTS, .position = is_right ? held : 0, .inserted = count);
    if (!large_of(ref->entry)) {
        if (held + count <= SPARSE_LIMIT) taken = push_small(ref, elements, count, is_right);
        if (taken == count) return;
        enlarge(ref);
    }
    large_push(large_of(ref->entry), elements + taken, count - taken, is_right);
}

void contents_remove_range(key_ref *ref, size_t position, size_t count, const block_keeper *keeper) {
    if (ref->entry->type == TYPE_LIST) EDIT_PREPARE(ref, CHANGE_ELEMENTS, .position = position, .removed = count);
    if (large_of(ref->entry)) {
        large_remove_range(large_of(ref->entry), position, count, keeper);
        return;
    }
    run members = small_run(ref->entry);
    spot removed = small_span(ref->entry, position, count);
    if (keeper) {
        block *kept = NULL;
        block_append(&kept, (run){members.items + removed.offset, removed.bytes, count}, NULL);
        keeper->keep(keeper, kept, memory_footprint(sizeof *kept + removed.bytes));
    }
    splice_small(ref, removed, count, NULL);
}
