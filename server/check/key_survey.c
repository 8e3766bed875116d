#include "server/check/key_survey.h"

#include <stdio.h>

#include "server/rdb/footer.h"
#include "server/rdb/value.h"

#define SCAN_COUNT "256"

enum {
    SIZE_CLASSES = 64,
    SAMPLE_KEYS = 128,
    SAMPLE_BYTES = 4 * MIB,     /* of a group, and so of one key: DUMP holds the server up for as long as it takes */
    FIRST_LARGE_CLASS = 15,     /* from 32 KB on, a ratio also holds for larger values */
    TABLE_BYTES_PER_KEY = 14,   /* a bucket of 64 bytes for 5.5 keys, and the overflow buckets */
    DEADLINE_INDEX_BYTES = 2,   /* for each key that has one */
    FOREIGN_TYPE_LIMIT = 32,    /* further ones are counted with the last */
    SPARE_SCAN_STEPS = 1000000, /* for a table that is sparse, or grows meanwhile */
};

typedef struct key_group {
    double bytes;                     /* all bytes are the server's, but `lapse_bytes` */
    double chosen_keys, chosen_bytes; /* for DUMP */
    double sample_bytes, lapse_bytes; /* of those that have been measured */
} key_group;

typedef struct foreign_type {
    char name[32], example[SLICE_QUOTE_BYTES + 1];
    uint64_t keys;
} foreign_type;

typedef struct listed_key {
    slice name;
    key_group *group; /* if it is to be measured */
    double bytes;
} listed_key;

typedef struct walk {
    key_survey *survey;
    int64_t database;
    key_group groups[TYPE_COUNT][SIZE_CLASSES];
    foreign_type foreign[FOREIGN_TYPE_LIMIT];
    buffer page, listed; /* a copy of an answer to SCAN, and its keys */
    bool lacks_dump;
} walk;

static bool give_up(walk *walk, const char *command, answer answer) {
    if (!walk->survey->is_incomplete)
        findings_add(walk->survey->findings, FINDING_UNKNOWN,
                     "which types of keys there are, and the memory that they need. %s: %.*s", command,
                     SLICE_QUOTE(answer_fault(answer)));
    walk->survey->is_incomplete = true;
    return false;
}

static void note_foreign(walk *walk, slice type, slice key) {
    char name[sizeof walk->foreign->name];
    snprintf(name, sizeof name, "%.*s", SLICE_QUOTE(type));
    foreign_type *each = walk->foreign;
    while (each->keys && strcmp(each->name, name) != 0 && each < walk->foreign + FOREIGN_TYPE_LIMIT - 1) each++;
    if (each->keys++) return;
    memcpy(each->name, name, sizeof name);
    snprintf(each->example, sizeof each->example, "%.*s", SLICE_QUOTE(key));
}

static void count_key(walk *walk, listed_key *key, value_type type, int64_t bytes) {
    key_group *group = &walk->groups[type][63 - __builtin_clzll((uint64_t)bytes)];
    key->bytes = (double)bytes;
    group->bytes += key->bytes;
    if (walk->lacks_dump || group->chosen_keys >= SAMPLE_KEYS || group->chosen_bytes + key->bytes > SAMPLE_BYTES)
        return;
    group->chosen_keys++;
    group->chosen_bytes += key->bytes;
    key->group = group;
}

/* Every answer is taken, also after one has failed, so that the next request gets its own. */
static void classify(walk *walk, listed_key *keys, size_t count) {
    conversation *server = walk->survey->server;
    for (listed_key *key = keys; key < keys + count; key++) {
        CONVERSATION_QUEUE(server, SLICE("TYPE"), key->name);
        CONVERSATION_QUEUE(server, SLICE("MEMORY"), SLICE("USAGE"), key->name);
    }
    for (listed_key *key = keys; key < keys + count; key++) {
        answer named = conversation_receive(server);
        value_type type = 0;
        while (type < TYPE_COUNT && !slice_is(named.text, value_type_name(type))) type++;
        if (named.kind != ANSWER_TEXT)
            give_up(walk, "TYPE", named);
        else if (type == TYPE_COUNT && !slice_is(named.text, "none"))
            note_foreign(walk, named.text, key->name);

        answer size = conversation_receive(server);
        if (size.kind == ANSWER_NULL) continue; /* it has gone since the scan */
        walk->survey->keys++;
        if (size.kind != ANSWER_NUMBER || size.number <= 0)
            give_up(walk, "MEMORY USAGE", size);
        else if (type < TYPE_COUNT)
            count_key(walk, key, type, size.number);
    }
}

/* Returns NULL, or why Lapse cannot read the payload. */
static const char *put_payload(key_ref *ref, slice payload, int64_t deadline_ms) {
    unsigned version;
    if (!rdb_take_footer(&payload, &version)) return "its RDB version is unknown, or its checksum wrong";
    rdb_input input = rdb_input_of_bytes(payload);
    uint8_t kind = rdb_read_byte(&input);
    if (rdb_unsupported_kind(kind, version)) return rdb_unsupported_kind(kind, version);
    rdb_value value = rdb_value_reader(&input, NULL);
    rdb_value_begin(&value, kind, version);
    while (rdb_value_next(&value)) rdb_value_put(&value, ref, deadline_ms);
    rdb_value_free(&value);
    return input.fault;
}

static void measure(walk *walk, const listed_key *key, slice payload, bool has_ttl) {
    store *store = walk->survey->store;
    key_ref ref = store_locate(store, 0, key->name);
    const char *fault = put_payload(&ref, payload, has_ttl ? store->now->ms + 1 : NEVER);
    if (fault)
        findings_add(walk->survey->findings, FINDING_PROBLEM,
                     "Lapse cannot read the key '%.*s' of database %" PRId64 ": %s", SLICE_QUOTE(key->name),
                     walk->database, fault);
    if (ref.entry) {
        key->group->sample_bytes += key->bytes;
        key->group->lapse_bytes += (double)(keyspace_entry_bytes(ref.keyspace, ref.entry) + TABLE_BYTES_PER_KEY +
                                            (has_ttl ? DEADLINE_INDEX_BYTES : 0));
        walk->survey->measured_keys++;
        store_delete(&ref, DELETED_BY_COMMAND);
    }
    store_commit(store);
}

/* One key at a time, so that the server's other clients wait for one DUMP at most. */
static void sample(walk *walk, const listed_key *key) {
    conversation *server = walk->survey->server;
    CONVERSATION_QUEUE(server, SLICE("PTTL"), key->name);
    CONVERSATION_QUEUE(server, SLICE("DUMP"), key->name);
    answer ttl = conversation_receive(server);
    bool has_ttl = ttl.kind != ANSWER_NUMBER || ttl.number >= 0;
    answer payload = conversation_receive(server);
    if (payload.kind == ANSWER_TEXT) {
        measure(walk, key, payload.text, has_ttl);
    } else if (payload.kind != ANSWER_NULL) {
        walk->lacks_dump = true;
        give_up(walk, "DUMP", payload);
    }
}

/* Returns false at the end of the walk. */
static bool take_page(walk *walk, buffer *cursor) {
    conversation *server = walk->survey->server;
    CONVERSATION_QUEUE(server, SLICE("SCAN"), buffer_slice(cursor), SLICE("COUNT"), SLICE(SCAN_COUNT));
    answer page = conversation_receive(server);
    answer next = answer_take(&page), names = answer_take(&page);
    if (next.kind != ANSWER_TEXT || names.kind != ANSWER_ARRAY) return give_up(walk, "SCAN", page);
    buffer_clear(cursor);
    buffer_append(cursor, next.text);
    buffer_clear(&walk->page);
    buffer_append(&walk->page, names.text);
    names.text = buffer_slice(&walk->page);
    buffer_clear(&walk->listed);
    for (answer name; (name = answer_take(&names)).kind;)
        *BUFFER_PUSH(&walk->listed, listed_key) = (listed_key){name.text};

    listed_key *keys = BUFFER_ITEMS(&walk->listed, listed_key);
    size_t count = BUFFER_COUNT(&walk->listed, listed_key);
    if (count) classify(walk, keys, count);
    for (size_t i = 0; i < count && !walk->lacks_dump; i++)
        if (keys[i].group) sample(walk, &keys[i]);
    return !slice_is(buffer_slice(cursor), "0");
}

static void add_up(const key_group *groups, key_survey *survey) {
    double large_ratio = 0;
    for (int class = 0; class < SIZE_CLASSES; class ++) {
        const key_group *group = &groups[class];
        double ratio = group->sample_bytes > 0 ? group->lapse_bytes / group->sample_bytes : large_ratio;
        if (class >= FIRST_LARGE_CLASS) large_ratio = ratio;
        survey->lapse_bytes += group->bytes * (ratio > 0 ? ratio : 1);
        if (ratio <= 0) survey->unmeasured_bytes += group->bytes;
    }
}

static void scan(walk *walk, int64_t stated_keys) {
    buffer cursor = {0};
    buffer_append_byte(&cursor, '0');
    int64_t steps_left = saturating_add(stated_keys, SPARE_SCAN_STEPS);
    while (steps_left > 0 && take_page(walk, &cursor)) steps_left--;
    if (steps_left <= 0) give_up(walk, "SCAN", (answer){ANSWER_ERROR, SLICE("it does not come to an end")});
    buffer_free(&cursor);
}

void key_survey_add(key_survey *survey, int64_t database, int64_t stated_keys) {
    walk walk = {survey, database};
    char digits[INTEGER_TEXT_BYTES];
    answer selected = {ANSWER_TEXT};
    if (database) { /* which comes first, and is selected at the start */
        CONVERSATION_QUEUE(survey->server, SLICE("SELECT"), format_integer(digits, database));
        selected = conversation_receive(survey->server);
    }
    if (selected.kind == ANSWER_TEXT)
        scan(&walk, stated_keys);
    else
        give_up(&walk, "SELECT", selected);

    for (value_type type = 0; type < TYPE_COUNT; type++) add_up(walk.groups[type], survey);
    for (const foreign_type *each = walk.foreign; each < walk.foreign + FOREIGN_TYPE_LIMIT && each->keys; each++)
        findings_add(survey->findings, FINDING_PROBLEM,
                     "Lapse has no type '%s'. Keys of that type in database %" PRId64 ": %" PRIu64 ", such as '%s'",
                     each->name, database, each->keys, each->example);
    buffer_free(&walk.page);
    buffer_free(&walk.listed);
}
