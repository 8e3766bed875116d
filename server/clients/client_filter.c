#include "server/clients/client_filter.h"

#include <stdlib.h>

#include "common/number.h"
#include "server/clients/clients.h"

#define NEGATION "not-"

/* Valkey's, of which Lapse's connections have only some. */
#define KNOWN_FLAGS "ABEIMNOPRSTUbcdeirtux"

static const char *const names[FILTER_KINDS] = {
    [BY_ID] = "id",
    [BY_TYPE] = "type",
    [BY_USER] = "user",
    [BY_ADDRESS] = "addr",
    [BY_LOCAL_ADDRESS] = "laddr",
    [BY_IP] = "ip",
    [BY_NAME] = "name",
    [BY_LIBRARY_NAME] = "lib-name",
    [BY_LIBRARY_VERSION] = "lib-ver",
    [BY_DATABASE] = "db",
    [BY_FLAGS] = "flags",
    [BY_CAPABILITIES] = "capa",
    [BY_AGE] = "maxage",
    [BY_IDLE_TIME] = "idle",
};

/* FILTER_KINDS if there is none of that name. */
static filter_kind kind_named(slice name, bool *is_negated) {
    *is_negated = slice_is(slice_first(name, strlen(NEGATION)), NEGATION);
    if (*is_negated) name = slice_after(name, strlen(NEGATION));
    for (filter_kind kind = 0; kind < (*is_negated ? BY_AGE : FILTER_KINDS); kind++)
        if (slice_is(name, names[kind])) return kind;
    return FILTER_KINDS;
}

bool client_filter_is_name(slice word) {
    return slice_is(word, "skipme") || kind_named(word, &(bool){false}) != FILTER_KINDS;
}

static bool has_letters(const char *all, slice wanted) {
    for (size_t i = 0; i < wanted.length; i++)
        if (!wanted.data[i] || !strchr(all, wanted.data[i])) return false;
    return true;
}

static int compare_ids(const void *one, const void *other) {
    int64_t a = *(const int64_t *)one, b = *(const int64_t *)other;
    return (a > b) - (a < b);
}

/* Takes the numbers from `*at` on, and leaves `*at` at the last of them. */
static bool parse_ids(call *call, size_t *at, buffer *ids) {
    buffer_clear(ids);
    int64_t id = 0;
    for (int64_t next; *at < call->count && parse_integer(call->args[*at], &next) && (id = next) > 0; ++*at)
        *BUFFER_PUSH(ids, int64_t) = id;
    if (id <= 0) {
        reply_error(call->reply, "ERR client-id should be greater than 0");
        return false;
    }
    --*at;
    qsort(ids->data, BUFFER_COUNT(ids, int64_t), sizeof id, compare_ids);
    return true;
}

static bool parse_type(call *call, criterion *parsed) {
    static const struct {
        const char *name;
        connection_type type;
    } types[] = {{"normal", NORMAL_CLIENT},  {"pubsub", SUBSCRIBED_CLIENT}, {"replica", LINK_TO_REPLICA},
                 {"slave", LINK_TO_REPLICA}, {"master", LINK_TO_PRIMARY},   {"primary", LINK_TO_PRIMARY}};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        parsed->number = types[i].type;
        if (slice_is(parsed->text, types[i].name)) return true;
    }
    reply_error(call->reply, "ERR Unknown client type '%.*s'", SLICE_QUOTE(parsed->text));
    return false;
}

static bool parse_user(call *call, criterion *parsed) {
    parsed->user = users_find(&client_of(call)->clients->access.users, parsed->text);
    if (!parsed->user) reply_error(call->reply, "ERR No such user '%.*s'", SLICE_QUOTE(parsed->text));
    return parsed->user;
}

static bool parse_number(call *call, criterion *parsed, const char *name) {
    if (parse_integer(parsed->text, &parsed->number)) return true;
    reply_error(call->reply, "ERR %s is not an integer or out of range", name);
    return false;
}

static bool parse_database(call *call, criterion *parsed, const char *name) {
    if (!parse_number(call, parsed, name)) return false;
    if (parsed->number >= 0 && parsed->number < call->store->database_count) return true;
    reply_error(call->reply, "ERR %s number should be between 0 and %d", name, call->store->database_count - 1);
    return false;
}

static bool parse_seconds(call *call, criterion *parsed, const char *name) {
    if (!parse_number(call, parsed, name)) return false;
    if (parsed->number <= 0) reply_error(call->reply, "ERR %s should be greater than 0", name);
    return parsed->number > 0;
}

static bool check_letters(call *call, slice letters, const char *known, const char *name, const char *filter) {
    if (has_letters(known, letters)) return true;
    reply_error(call->reply, "ERR Unknown %s found in the %s filter: %.*s", name, filter, SLICE_QUOTE(letters));
    return false;
}

/* The port is compared first, which rules out most connections without spelling their addresses. */
static bool parse_address(criterion *parsed) {
    size_t start = parsed->text.length;
    while (start && parsed->text.data[start - 1] != ':') start--;
    if (!parse_integer(slice_after(parsed->text, start), &parsed->number)) parsed->number = -1;
    return true;
}

client_filter client_filter_by_address(slice address) {
    client_filter filter = {.wanted[BY_ADDRESS].text = address, .wanted_kinds = 1U << BY_ADDRESS};
    parse_address(&filter.wanted[BY_ADDRESS]);
    return filter;
}

/* `*at` is the position of the filter's value. */
static bool parse_criterion(call *call, size_t *at, filter_kind kind, bool is_negated, criterion *parsed) {
    slice text = parsed->text = call->args[*at];
    switch (kind) {
    case BY_ID: return parse_ids(call, at, &parsed->ids);
    case BY_TYPE: return parse_type(call, parsed);
    case BY_USER: return parse_user(call, parsed);
    case BY_ADDRESS:
    case BY_LOCAL_ADDRESS: return parse_address(parsed);
    case BY_DATABASE: return parse_database(call, parsed, is_negated ? "NOT-DB" : "DB");
    case BY_FLAGS: return check_letters(call, text, KNOWN_FLAGS, names[kind], is_negated ? "NOT-FLAGS" : "provided");
    case BY_CAPABILITIES:
        return check_letters(call, text, REDIRECT_CAPABILITY, names[kind], is_negated ? "NOT-CAPA" : "provided");
    case BY_AGE:
    case BY_IDLE_TIME: return parse_seconds(call, parsed, names[kind]);
    default: return true;
    }
}

bool client_filter_parse(client_filter *filter, call *call) {
    for (size_t at = 2; at < call->count; at++) {
        slice name = call->args[at++];
        bool is_negated, has_value = at < call->count;
        filter_kind kind = kind_named(name, &is_negated);
        if (has_value && kind != FILTER_KINDS) {
            criterion *parsed = is_negated ? &filter->excluded[kind] : &filter->wanted[kind];
            *(is_negated ? &filter->excluded_kinds : &filter->wanted_kinds) |= 1U << kind;
            if (!parse_criterion(call, &at, kind, is_negated, parsed)) return false;
        } else if (has_value && slice_is(name, "skipme") &&
                   (slice_is(call->args[at], "yes") || slice_is(call->args[at], "no"))) {
            filter->skipped = slice_is(call->args[at], "yes") ? client_of(call) : NULL;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

void client_filter_free(client_filter *filter) {
    buffer_free(&filter->wanted[BY_ID].ids);
    buffer_free(&filter->excluded[BY_ID].ids);
}

connection_type client_connection_type(const client *client) {
    return client->session.is_subscribed ? SUBSCRIBED_CLIENT : NORMAL_CLIENT;
}

static connection client_connection(client *client) {
    return (connection){client_connection_type(client), client->transport, client->active_ms, client};
}

static bool has_address(const endpoint *address, const criterion *wanted) {
    return address->port == wanted->number && slice_equals(slice_of(endpoint_named(address).text), wanted->text);
}

static bool has_label(const buffer *label, slice wanted) {
    return label->length && slice_equals(buffer_slice(label), wanted);
}

static inline __attribute__((always_inline)) bool meets(const criterion *criterion, filter_kind kind,
                                                        const client *client, connection_type type) {
    const transport *transport = client->transport;
    slice text = criterion->text;
    switch (kind) {
    case BY_ID:
        return bsearch(&(int64_t){(int64_t)client->id}, criterion->ids.data, BUFFER_COUNT(&criterion->ids, int64_t),
                       sizeof(int64_t), compare_ids);
    case BY_TYPE: return type == criterion->number;
    case BY_USER: return client->session.user == criterion->user;
    case BY_ADDRESS: return has_address(&transport->peer, criterion);
    case BY_LOCAL_ADDRESS: return has_address(&transport->local, criterion);
    case BY_IP: return slice_equals(slice_of(transport->peer.host), text);
    case BY_NAME: return has_label(&client->name, text);
    case BY_LIBRARY_NAME: return has_label(&client->library_name, text);
    case BY_LIBRARY_VERSION: return has_label(&client->library_version, text);
    case BY_DATABASE: return client->session.database == criterion->number;
    case BY_FLAGS: return has_letters(client_flags_of(client, type).letters, text);
    case BY_CAPABILITIES: return has_letters(client_capabilities(client), text);
    case BY_AGE: return client_age_seconds(client) >= criterion->number;
    default: return client_idle_seconds(client) >= criterion->number;
    }
}

bool client_filter_matches(const client_filter *filter, const client *client, connection_type type) {
    for (unsigned rest = filter->wanted_kinds; rest; rest &= rest - 1) {
        filter_kind kind = (filter_kind)__builtin_ctz(rest);
        if (!meets(&filter->wanted[kind], kind, client, type)) return false;
    }
    for (unsigned rest = filter->excluded_kinds; rest; rest &= rest - 1) {
        filter_kind kind = (filter_kind)__builtin_ctz(rest);
        if (meets(&filter->excluded[kind], kind, client, type)) return false;
    }
    return client != filter->skipped;
}

static inline __attribute__((always_inline)) void select_by(const client_filter *filter, filter_kind first,
                                                            const clients *clients, buffer *found) {
    list_each (each, &clients->all, client, in_all) {
        connection_type type = client_connection_type(each);
        if (first != FILTER_KINDS && !meets(&filter->wanted[first], first, each, type)) continue;
        if (each->state != CLIENT_IS_KILLED && client_filter_matches(filter, each, type))
            *BUFFER_PUSH(found, connection) = client_connection(each);
    }
}

/* The usual filters each get a loop of their own, in which a client that fails costs one comparison. */
void client_filter_select(const client_filter *filter, const clients *clients, buffer *found) {
    const buffer *ids = &filter->wanted[BY_ID].ids;
    if (BUFFER_COUNT(ids, int64_t) == 1) {
        client *only = clients_find(clients, *BUFFER_ITEMS(ids, int64_t));
        if (only && client_filter_matches(filter, only, client_connection_type(only)))
            *BUFFER_PUSH(found, connection) = client_connection(only);
    } else if (filter->wanted_kinds & 1U << BY_ADDRESS) {
        select_by(filter, BY_ADDRESS, clients, found);
    } else if (filter->wanted_kinds & 1U << BY_NAME) {
        select_by(filter, BY_NAME, clients, found);
    } else if (filter->wanted_kinds & 1U << BY_USER) {
        select_by(filter, BY_USER, clients, found);
    } else if (filter->wanted_kinds & 1U << BY_TYPE) {
        select_by(filter, BY_TYPE, clients, found);
    } else {
        select_by(filter, FILTER_KINDS, clients, found);
    }
}
