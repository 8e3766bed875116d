#include "server/dispatch/ttl_rules.h"

#include "common/number.h"
#include "server/dispatch/command_memory.h"

#define LONGEST_TTL_SECONDS (INT64_C(100) * 365 * 24 * 3600)

typedef struct ttl_rule {
    prepared_glob pattern;
    int64_t ttl_ms;
} ttl_rule;

typedef struct written_key {
    int database;
    size_t offset, length;          /* in `names` */
    int64_t default_ms, maximum_ms; /* or 0 */
} written_key;

/* The options. */

static slice take_word(slice *text) {
    slice word = SLICE("");
    while (text->length && !word.length) word = slice_take_until(text, SLICE(" "));
    return word;
}

/* These could not be written to the configuration file and read back. */
static bool is_fit_for_file(slice pattern) {
    for (size_t i = 0; i < pattern.length; i++)
        if ((unsigned char)pattern.data[i] < ' ' || pattern.data[i] == '"' || pattern.data[i] == '\'') return false;
    return pattern.data[0] != '#';
}

/* Appends the rules to `rules`, and returns NULL or what is wrong. */
static const char *read_rules(slice text, buffer *rules) {
    for (slice pattern; (pattern = take_word(&text)).length;) {
        int64_t seconds;
        if (!parse_integer(take_word(&text), &seconds))
            return "each pattern must be followed by a whole number of seconds";
        if (seconds < 1 || seconds > LONGEST_TTL_SECONDS) return "a TTL must be between 1 second and 100 years";
        if (!is_fit_for_file(pattern))
            return "a pattern cannot start with #, or hold a quote or a control character; ? matches those";
        *BUFFER_PUSH(rules, ttl_rule) = (ttl_rule){glob_prepare(pattern), seconds * 1000};
    }
    return NULL;
}

static const char *parse_rules(void *value, slice text) {
    while (text.length && text.data[0] == ' ') text = slice_after(text, 1);
    if (text.length >= CUSTOM_VALUE_BYTES) return "the rules must take at most 1023 bytes together";
    buffer rules = {0};
    const char *problem = read_rules(text, &rules);
    buffer_free(&rules);
    if (!problem) *slice_copy(value, text) = '\0';
    return problem;
}

static void format_rules(const void *value, buffer *text) { buffer_append(text, slice_of(value)); }

const option ttl_rule_option_table[] = {
    {"default-ttl", OPTION_CUSTOM, offsetof(ttl_rule_options, defaults), "",
     .flags = OPTION_MANY_WORDS | OPTION_LINES_ADD_UP, .parse = parse_rules, .format = format_rules,
     .help = "Pairs of a pattern and seconds. A key that a command leaves without a TTL gets that of the first match."},
    {"max-ttl", OPTION_CUSTOM, offsetof(ttl_rule_options, maximums), "",
     .flags = OPTION_MANY_WORDS | OPTION_LINES_ADD_UP, .parse = parse_rules, .format = format_rules,
     .help = "Pairs of a pattern and seconds. The first match caps a written key's TTL, or gives one if it has none."},
    {0},
};

const metric ttl_rule_metrics[] = {
    {"Stats", "rule_ttls_given", METRIC_COUNTER, offsetof(ttl_rules, given),
     .help = "TTLs that `default-ttl` and `max-ttl` gave to keys without one."},
    {"Stats", "rule_ttls_capped", METRIC_COUNTER, offsetof(ttl_rules, capped),
     .help = "TTLs that `max-ttl` shortened."},
    {"Stats", "rule_ttls_skipped", METRIC_COUNTER, offsetof(ttl_rules, skipped),
     .help = "TTLs that a rule did not give, because the data was too far over `maxmemory` under `noeviction`."},
    {0},
};

static void ignore_notice(observer *observer, const record *notice) { (void)observer, (void)notice; }

void ttl_rules_follow(ttl_rules *rules, const ttl_rule_options *options, store *store) {
    rules->defaults.length = rules->maximums.length = 0;
    read_rules(slice_of(options->defaults), &rules->defaults);
    read_rules(slice_of(options->maximums), &rules->maximums);
    bool has_any = rules->defaults.length || rules->maximums.length;
    rules->observer.tell = ignore_notice;
    rules->written.meter = rules->names.meter = &store->host.account->clients;
    if (has_any != rules->has_any) store_observe(store, &rules->observer, has_any);
    rules->has_any = has_any;
}

void ttl_rules_free(ttl_rules *rules) {
    if (rules->has_any) list_remove(&rules->observer.node);
    buffer_free(&rules->defaults);
    buffer_free(&rules->maximums);
    buffer_free(&rules->written);
    buffer_free(&rules->names);
}

/* Applying them. */

/* The TTL of the first rule that matches, or 0. */
static int64_t match(const buffer *rules, slice key) {
    for (size_t i = 0; i < BUFFER_COUNT(rules, ttl_rule); i++) {
        const ttl_rule *rule = &BUFFER_ITEMS(rules, ttl_rule)[i];
        if (glob_selects(&rule->pattern, key)) return rule->ttl_ms;
    }
    return 0;
}

/* Every write has an event. Making room for the command may have removed dead fields, which is no write. */
static bool is_write(const record *notice) {
    event event = notice->event;
    return notice->kind == RECORD_NOTICE && event != EVENT_NONE && event != EVENT_KEYMISS && event != EVENT_HEXPIRED &&
           event != EVENT_EXPIRED && event != EVENT_EVICTED && event != EVENT_DEL;
}

static void follow_swap(ttl_rules *rules, int one, int other) {
    for (size_t i = 0; i < BUFFER_COUNT(&rules->written, written_key); i++) {
        int *database = &BUFFER_ITEMS(&rules->written, written_key)[i].database;
        if (*database == one || *database == other) *database = *database == one ? other : one;
    }
}

/* The keys are copied, because giving a TTL adds to the notices. Notices in a row about one key share its bytes. */
static void collect_written(ttl_rules *rules, const batch *notices) {
    batch_reader reader = batch_read(notices);
    const record none = {.database = -1, .key = SLICE("")};
    record last = none;
    for (record notice; batch_next(&reader, &notice);) {
        if (notice.kind == RECORD_SWAP) {
            follow_swap(rules, notice.database, (int)notice.number);
            last = none;
        }
        if (!is_write(&notice) || (notice.key.data == last.key.data && notice.database == last.database)) continue;
        last = notice;
        written_key key = {notice.database, rules->names.length, notice.key.length, match(&rules->defaults, notice.key),
                           match(&rules->maximums, notice.key)};
        if (!key.default_ms && !key.maximum_ms) continue;
        *BUFFER_PUSH(&rules->written, written_key) = key;
        buffer_append(&rules->names, notice.key);
    }
}

/* A capped TTL stays the application's own. Otherwise each EXPIRE NX would start a rate limiter's window anew. */
static void apply_to(ttl_rules *rules, key_ref *key, const written_key *written) {
    int64_t now_ms = key->store->now->ms;
    int64_t latest_ms = written->maximum_ms ? now_ms + written->maximum_ms : NEVER;
    if (key->entry->has_deadline) {
        if (entry_deadline_ms(key->entry) <= latest_ms) return;
        (entry_has_rule_deadline(key->entry) ? store_set_rule_deadline : store_set_deadline)(key, latest_ms);
        rules->capped++;
    } else if (has_room_for_deadline(key->store)) {
        store_set_rule_deadline(key, MIN(written->default_ms ? now_ms + written->default_ms : NEVER, latest_ms));
        rules->given++;
    } else {
        rules->skipped++;
    }
}

void ttl_rules_apply(ttl_rules *rules, store *store) {
    if (batch_is_empty(&store->journal.notices) || store->journal.group_depth || store_is_replica(store)) return;
    collect_written(rules, &store->journal.notices);
    for (size_t i = 0; i < BUFFER_COUNT(&rules->written, written_key); i++) {
        const written_key *written = &BUFFER_ITEMS(&rules->written, written_key)[i];
        slice name = written->length ? (slice){rules->names.data + written->offset, written->length} : SLICE("");
        key_ref key = store_locate(store, written->database, name);
        if (key.entry && !entry_is_dead(key.entry, store->now->ms)) apply_to(rules, &key, written);
    }
    buffer_clear(&rules->written);
    buffer_clear(&rules->names);
}
