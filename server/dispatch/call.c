#include "server/dispatch/call.h"

#include "common/number.h"
#include "server/dispatch/dispatcher.h"

#define REPLY_LIMIT_BYTES (2 * GIB)

static key_ref find(call *call, slice key, unsigned how) {
    if (call->known->row->flags & WRITES) how |= FIND_TO_WRITE;
    if (call->session->is_no_touch) how &= ~(unsigned)FIND_USED;
    return store_find(call->store, call->session->database, key, how);
}

void call_value_error(call *call, slice key, const char *problem) {
    reply_error(call->reply, "ERR the value of key '%.*s' %s", SLICE_QUOTE(key), problem);
}

static __attribute__((noinline)) bool decompress_or_refuse(call *call, key_ref *found, value_type type) {
    if (entry_type(found->entry) == type) {
        const char *problem = store_decompress(found);
        if (problem) call_value_error(call, found->key, problem);
        return !problem;
    }
    call_type_error(call);
    return false;
}

bool call_has_type(call *call, key_ref *found, value_type type) {
    return !found->entry || found->entry->type == type || decompress_or_refuse(call, found, type);
}

key_ref call_find_any(call *call, slice key) {
    return find(call, key, call->known->row->flags & WRITES ? FIND_USED : FIND_USED | FIND_COUNTED);
}

/* Most commands begin with this, so the whole lookup is inlined. */
__attribute__((flatten)) bool call_find(call *call, slice key, value_type type, key_ref *found) {
    *found = call_find_any(call, key);
    return call_has_type(call, found, type);
}

bool call_find_part(call *call, slice key, key_ref *found) {
    *found = call_read_any(call, key);
    if (!found->entry || !entry_is_compressed(found->entry)) return call_has_type(call, found, TYPE_STRING);
    const char *problem = store_decompress_for_part(found);
    if (problem) call_value_error(call, key, problem);
    return !problem;
}

key_ref call_read_any(call *call, slice key) { return find(call, key, FIND_USED | FIND_COUNTED); }

bool call_find_to_read(call *call, slice key, value_type type, key_ref *found) {
    *found = call_read_any(call, key);
    return call_has_type(call, found, type);
}

bool call_find_first(call *call, const slice *keys, size_t count, value_type type, key_ref *found) {
    found->entry = NULL;
    for (size_t i = 0; i < count && !found->entry; i++)
        if (!call_find(call, keys[i], type, found)) return false;
    return true;
}

key_ref call_peek(call *call, slice key) { return find(call, key, FIND_COUNTED); }

const entry *call_inspect(const call *call, slice key) {
    const entry *found = store_locate(call->store, call->session->database, key).entry;
    return found && !entry_is_dead(found, call->store->now->ms) ? found : NULL;
}

key_ref call_replace(call *call, slice key, value_type type, size_t count) {
    key_ref target = call_find_any(call, key);
    if (count)
        store_create_value(&target, type, NEVER);
    else if (target.entry)
        store_delete(&target, DELETED_BY_COMMAND);
    reply_integer(call->reply, (int64_t)count);
    return target;
}

bool call_integer(call *call, slice text, int64_t *value) {
    if (parse_integer(text, value)) return true;
    reply_error(call->reply, "ERR value is not an integer or out of range");
    return false;
}

bool call_database(call *call, slice text, int *database) {
    int64_t number;
    if (!call_integer(call, text, &number)) return false;
    if (number < INT32_MIN || number > INT32_MAX) {
        reply_error(call->reply, "ERR value is out of range, value must between %d and %d", INT32_MIN, INT32_MAX);
        return false;
    }
    if (number < 0 || number >= call->store->database_count) {
        reply_error(call->reply, "ERR DB index is out of range");
        return false;
    }
    *database = (int)number;
    return true;
}

/* While a reply shares a string, a write to the string must copy all of it. So a small part is copied instead. */
void call_reply_string(call *call, const entry *entry, slice part) {
    bool is_large = part.length >= SHARED_REPLY_BYTES && call->reply->takes_blobs && !entry_is_compressed(entry);
    large_string *large = is_large ? (large_string *)entry_large(entry) : NULL;
    if (large && part.length >= large->length / 4)
        reply_shared_bulk(call->reply, large_string_share(large, call->store->host.account), part);
    else
        reply_bulk(call->reply, part);
}

bool call_reply_compressed(call *call, slice key, slice value) {
    if (call->reply->is_refused) return false;
    size_t kept_bytes = call->store->compression.plain_copy_bytes;
    const char *problem = store_decompress_value(call->store, &value);
    if (problem)
        call_value_error(call, key, problem);
    else
        reply_bulk(call->reply, value);
    store_release_plain_copies(call->store, kept_bytes);
    return !problem;
}

bool call_reply_fits(call *call, size_t mark) {
    if (call->reply->is_refused) return false;
    if (reply_mark(call->reply) - mark <= REPLY_LIMIT_BYTES) return true;
    reply_truncate(call->reply, mark);
    reply_error(call->reply, "ERR the reply would exceed %zu GiB; ask for less", REPLY_LIMIT_BYTES / GIB);
    return false;
}

const char *call_name(const call *call) { return call->known->name; }

bool call_argument_is_secret(const call *call, size_t index) {
    const command *row = call->known->row;
    return (row->secret_from && index >= row->secret_from) || (row->is_secret && row->is_secret(call, index));
}

bool follows_auth_option(const call *call, size_t index) {
    return index > 1 && (slice_is(call->args[index - 1], "auth") || slice_is(call->args[index - 2], "auth"));
}

void call_syntax_error(call *call) { reply_error(call->reply, "ERR syntax error"); }

void call_type_error(call *call) {
    reply_error(call->reply, "WRONGTYPE Operation against a key holding the wrong kind of value");
}

void call_arity_error(call *call) { reply_error(call->reply, "ERR " ARITY_PROBLEM, call_name(call)); }

void call_subcommand_error(call *call) {
    reply_error(call->reply, "ERR unknown subcommand or wrong number of arguments for '%.*s'. Try %s HELP.",
                SLICE_QUOTE(call->args[1]), call->known->title);
}
