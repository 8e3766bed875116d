/* Intersections, unions and differences of sets. Each passes the members of its result to a sink, which replies with
 * them, keeps them to be stored, or only counts them. */
#include <stdlib.h>

#include "server/commands/data.h"
#include "server/commands/shared/arguments.h"
#include "server/commands/shared/names.h"
#include "server/store/dictionary.h"

/* Remembering a member costs about as much as this many lookups. */
enum { LOOKUPS_PER_COPY = 4 };

typedef struct sink {
    reply *reply; /* either may be NULL */
    names *names;
    size_t limit; /* of an intersection; 0 for none */
    size_t count, stored_bytes;
} sink;

typedef struct operands {
    const entry **sets; /* NULL for a missing key */
    size_t count;
    meter *meter;
    dictionary seen; /* of bool, for the operation's own use */
} operands;

typedef void operation(operands *operands, sink *sink);

static void emit(sink *sink, slice name) {
    if (sink->reply) reply_bulk(sink->reply, name);
    if (sink->names) names_add(sink->names, name);
    sink->count++;
    sink->stored_bytes += name_stored_bytes(name);
}

static int by_size(const void *first, const void *second) {
    size_t a = collection_count(*(const entry *const *)first), b = collection_count(*(const entry *const *)second);
    return (a > b) - (a < b);
}

/* Whether all sets after the first have the member, or, if `has_it` is false, all lack it. */
static bool others_agree(const operands *operands, slice name, bool has_it) {
    for (size_t i = 1; i < operands->count; i++)
        if (collection_find(operands->sets[i], name, NULL) != has_it) return false;
    return true;
}

static void intersect(operands *operands, sink *sink) {
    qsort((void *)operands->sets, operands->count, sizeof(entry *), by_size);
    walker walker;
    walker_start(&walker, operands->sets[0], 0, false);
    for (member each; (!sink->limit || sink->count < sink->limit) && walker_next(&walker, &each);)
        if (others_agree(operands, each.name, true)) emit(sink, each.name);
}

/* Marks the set's members as seen, and emits those that were not. */
static void emit_unseen(operands *operands, const entry *set, sink *sink) {
    walker walker;
    walker_start(&walker, set, 0, false);
    for (member each; walker_next(&walker, &each);) {
        bool *is_seen = dictionary_add(&operands->seen, each.name);
        if (!*is_seen) emit(sink, each.name);
        *is_seen = true;
    }
}

static void unite(operands *operands, sink *sink) {
    for (size_t i = 0; i < operands->count; i++) emit_unseen(operands, operands->sets[i], sink);
}

/* Sets much smaller than the first are merged beforehand. Otherwise each would cost a lookup for every member of the
 * first. */
static void subtract(operands *operands, sink *sink) {
    const entry **sets = operands->sets;
    struct operands others = {sets, 1};
    for (size_t i = 1; i < operands->count; i++) {
        if (collection_count(sets[i]) < collection_count(sets[0]) / LOOKUPS_PER_COPY)
            emit_unseen(operands, sets[i], &(struct sink){0});
        else if (sets[i])
            sets[others.count++] = sets[i];
    }
    walker walker;
    walker_start(&walker, sets[0], 0, false);
    for (member each; walker_next(&walker, &each);)
        if (!dictionary_find(&operands->seen, each.name) && others_agree(&others, each.name, false))
            emit(sink, each.name);
}

static operands operands_make(const call *call, size_t count) {
    meter *meter = call->reply->bytes.meter;
    return (operands){(const entry **)memory_allocate(meter, count * sizeof(entry *)), count, meter,
                      dictionary_make(sizeof(bool), call->store->host.secret, meter)};
}

static void operands_free(operands *operands) {
    memory_free(operands->meter, (void *)operands->sets, operands->count * sizeof(entry *));
    dictionary_clear(&operands->seen);
}

/* Combines the `count` keys from the argument at `position` on. */
static bool combine(call *call, operation *operate, size_t position, size_t count, sink *sink) {
    operands operands = operands_make(call, count);
    size_t found = 0;
    for (key_ref key; found < count && call_find_to_read(call, call->args[position + found], TYPE_SET, &key); found++)
        operands.sets[found] = key.entry;
    if (found == count) operate(&operands, sink);
    operands_free(&operands);
    return found == count;
}

static void reply_result(call *call, operation *operate) {
    sink sink = {.reply = call->reply};
    size_t mark = reply_mark(call->reply);
    if (combine(call, operate, 1, call->count - 1, &sink)) reply_header_at(call->reply, mark, reply_set, sink.count);
}

static void store_result(call *call, operation *operate) {
    names result = {.bytes.meter = call->reply->bytes.meter};
    if (!combine(call, operate, 2, call->count - 2, &(sink){.names = &result})) return;
    key_ref target = call_replace(call, call->args[1], TYPE_SET, result.count);
    for (slice name; names_next(&result, &name);) store_put_member(&target, TYPE_SET, &(member){name});
    buffer_free(&result.bytes);
}

/* Computes the result to learn its size. An estimate from the operands' sizes would be cheaper, but often so high that
 * keys would be evicted needlessly. */
static size_t result_bytes(const call *call, operation *operate) {
    operands operands = operands_make(call, call->count - 2);
    sink sink = {0};
    bool are_sets = true;
    for (size_t i = 0; i < operands.count; i++) {
        const entry *found = operands.sets[i] = call_inspect(call, call->args[2 + i]);
        are_sets &= !found || found->type == TYPE_SET;
    }
    if (are_sets) operate(&operands, &sink);
    operands_free(&operands);
    return sink.count ? sink.stored_bytes + memory_footprint(call->args[1].length) : 0;
}

static void sinter(call *call) { reply_result(call, intersect); }

static void sunion(call *call) { reply_result(call, unite); }

static void sdiff(call *call) { reply_result(call, subtract); }

static void sinterstore(call *call) { store_result(call, intersect); }

static void sunionstore(call *call) { store_result(call, unite); }

static void sdiffstore(call *call) { store_result(call, subtract); }

static size_t intersection_bytes(const call *call) { return result_bytes(call, intersect); }

static size_t union_bytes(const call *call) { return result_bytes(call, unite); }

static size_t difference_bytes(const call *call) { return result_bytes(call, subtract); }

static bool read_limit(call *call, size_t at, size_t *limit) {
    for (; at + 1 < call->count && slice_is(call->args[at], "limit"); at += 2)
        if (!call_at_least(call, call->args[at + 1], 0, "LIMIT can't be negative", limit)) return false;
    if (at < call->count) call_syntax_error(call);
    return at == call->count;
}

static void sintercard(call *call) {
    size_t count;
    sink sink = {0};
    if (!call_at_least(call, call->args[1], 1, "numkeys should be greater than 0", &count)) return;
    if (count > call->count - 2)
        reply_error(call->reply, "ERR Number of keys can't be greater than number of args");
    else if (read_limit(call, 2 + count, &sink.limit) && combine(call, intersect, 2, count, &sink))
        reply_integer(call->reply, (int64_t)sink.count);
}

static const command rows[] = {
    {"sinter", sinter, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that are in all of the sets."},
    {"sunion", sunion, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that are in any of the sets."},
    {"sdiff", sdiff, .arity = -2, .keys = KEYS_FROM(1), .flags = READS,
     .summary = "Get the members that only the first of the sets has."},
    {"sintercard", sintercard, .arity = -3, .keys = KEYS_COUNTED_AT(1), .flags = READS,
     .summary = "Count the members that are in all of the sets."},
    {"sinterstore", sinterstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SINTERSTORE, .growth_bytes = intersection_bytes,
     .summary = "Store the result of SINTER."},
    {"sunionstore", sunionstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SUNIONSTORE, .growth_bytes = union_bytes,
     .summary = "Store the result of SUNION."},
    {"sdiffstore", sdiffstore, .arity = -3, .keys = KEYS_FROM(1), .key_use = {KEY_REPLACED, KEY_READ},
     .flags = WRITES | GROWS, .event = EVENT_SDIFFSTORE, .growth_bytes = difference_bytes,
     .summary = "Store the result of SDIFF."},
    {0},
};

const command_family set_algebra_commands = {GROUP_SET, rows};
