/* CLIENT TRACKING, CACHING, GETREDIR and TRACKINGINFO. */
#include "server/clients/clients.h"

enum { PREFIX_LIMIT = 1024, PREFIX_LIMIT_BYTES = 4 * KIB };

typedef struct tracking_request {
    unsigned mode;
    client *redirect;
    size_t prefix_count;
    slice *prefixes; /* with room for PREFIX_LIMIT */
} tracking_request;

static const struct {
    const char *name;
    unsigned bit;
} modes[] = {
    {"bcast", TRACKS_BY_PREFIX}, {"optin", TRACKS_OPT_IN}, {"optout", TRACKS_OPT_OUT}, {"noloop", TRACKS_NO_LOOP}};

static unsigned mode_named(slice word) {
    for (size_t i = 0; i < COUNT_OF(modes); i++)
        if (slice_is(word, modes[i].name)) return modes[i].bit;
    return 0;
}

static bool parse_redirect(call *call, slice text, tracking_request *asked) {
    int64_t id;
    if (asked->redirect) {
        reply_error(call->reply, "ERR A client can only redirect to a single other client");
        return false;
    }
    if (!call_integer(call, text, &id)) return false;
    asked->redirect = clients_find(call->context, id);
    if (!asked->redirect) reply_error(call->reply, "ERR The client ID you want redirect to does not exist");
    return asked->redirect;
}

static bool parse_prefix(call *call, slice prefix, tracking_request *asked) {
    const tracker *tracker = client_of(call)->tracker;
    size_t count = asked->prefix_count + (tracker ? tracker->prefixes.count : 0);
    if (count >= PREFIX_LIMIT || prefix.length > PREFIX_LIMIT_BYTES) {
        reply_error(call->reply, "ERR A client can track %d prefixes of up to %d bytes", PREFIX_LIMIT,
                    PREFIX_LIMIT_BYTES);
        return false;
    }
    asked->prefixes[asked->prefix_count++] = prefix;
    return true;
}

static bool parse_options(call *call, tracking_request *asked) {
    for (size_t i = 3; i < call->count; i++) {
        slice word = call->args[i];
        if (slice_is(word, "redirect") && i + 1 < call->count) {
            if (!parse_redirect(call, call->args[++i], asked)) return false;
        } else if (slice_is(word, "prefix") && i + 1 < call->count) {
            if (!parse_prefix(call, call->args[++i], asked)) return false;
        } else if (mode_named(word)) {
            asked->mode |= mode_named(word);
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    return true;
}

static const char *refusal_to_mode(const tracker *current, const tracking_request *asked) {
    enum { OPTS = TRACKS_OPT_IN | TRACKS_OPT_OUT };
    unsigned mode = asked->mode;
    if (asked->prefix_count && !(mode & TRACKS_BY_PREFIX)) return "PREFIX option requires BCAST mode to be enabled";
    if (current && (current->mode ^ mode) & TRACKS_BY_PREFIX)
        return "You can't switch BCAST mode on/off before disabling tracking for this client, and then re-enabling it "
               "with a different mode.";
    if (mode & TRACKS_BY_PREFIX && mode & OPTS) return "OPTIN and OPTOUT are not compatible with BCAST";
    if ((mode & OPTS) == OPTS) return "You can't specify both OPTIN mode and OPTOUT mode";
    if (current && ((current->mode | mode) & OPTS) == OPTS)
        return "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then re-enabling it "
               "with a different mode.";
    return NULL;
}

static bool check_no_overlap(call *call, slice prefix, slice other, const char *whose) {
    if (!slice_equals(slice_first(prefix, other.length), slice_first(other, prefix.length))) return true;
    reply_error(call->reply,
                "ERR Prefix '%.*s' overlaps with %s prefix '%.*s'. Prefixes for a single client must not overlap.",
                SLICE_QUOTE(prefix), whose, SLICE_QUOTE(other));
    return false;
}

static slice prefix_of(const call *call, const subscription *subscription) {
    return topic_name(&((const clients *)call->context)->tracking.prefixes, subscription->topic);
}

static bool check_no_overlaps(call *call, const tracker *current, const tracking_request *asked) {
    for (size_t i = 0; i < asked->prefix_count; i++) {
        if (current)
            list_each (each, &current->prefixes.subscriptions, subscription, in_subscriber)
                if (!check_no_overlap(call, asked->prefixes[i], prefix_of(call, each), "an existing")) return false;
        for (size_t j = i + 1; j < asked->prefix_count; j++)
            if (!check_no_overlap(call, asked->prefixes[i], asked->prefixes[j], "another provided")) return false;
    }
    return true;
}

static void turn_on(call *call, tracking_request *asked) {
    client *client = client_of(call);
    const char *refusal = refusal_to_mode(client->tracker, asked);
    if (refusal) {
        reply_error(call->reply, "ERR %s", refusal);
        return;
    }
    if (!check_no_overlaps(call, client->tracker, asked)) return;
    if (asked->mode & TRACKS_BY_PREFIX && !asked->prefix_count) asked->prefixes[asked->prefix_count++] = SLICE("");
    tracking_start(client, asked->mode, asked->redirect);
    for (size_t i = 0; i < asked->prefix_count; i++) tracking_add_prefix(client->tracker, asked->prefixes[i]);
    reply_ok(call->reply);
}

void client_tracking_command(call *call) {
    slice prefixes[PREFIX_LIMIT];
    tracking_request asked = {.prefixes = prefixes};
    if (!parse_options(call, &asked)) return;
    if (slice_is(call->args[2], "on")) {
        turn_on(call, &asked);
    } else if (slice_is(call->args[2], "off")) {
        tracking_stop(client_of(call));
        reply_ok(call->reply);
    } else {
        call_syntax_error(call);
    }
}

void client_caching_command(call *call) {
    tracker *tracker = client_of(call)->tracker;
    bool is_yes = slice_is(call->args[2], "yes");
    if (!tracker) {
        reply_error(call->reply, "ERR CLIENT CACHING can be called only when the client is in tracking mode with OPTIN "
                                 "or OPTOUT mode enabled");
    } else if (!is_yes && !slice_is(call->args[2], "no")) {
        call_syntax_error(call);
    } else if (!(tracker->mode & (is_yes ? TRACKS_OPT_IN : TRACKS_OPT_OUT))) {
        reply_error(call->reply, "ERR CLIENT CACHING %s is only valid when tracking is enabled in %s mode.",
                    is_yes ? "YES" : "NO", is_yes ? "OPTIN" : "OPTOUT");
    } else {
        tracker->has_opted = true;
        reply_ok(call->reply);
    }
}

void client_getredir_command(call *call) { reply_integer(call->reply, client_redirect_id(client_of(call))); }

static void reply_flags(reply *reply, const tracker *tracker) {
    const char *flags[COUNT_OF(modes) + 3] = {tracker ? "on" : "off"};
    size_t count = 1;
    for (size_t i = 0; tracker && i < COUNT_OF(modes); i++) {
        unsigned bit = tracker->mode & modes[i].bit;
        if (bit) flags[count++] = modes[i].name;
        if (tracker->has_opted && bit & TRACKS_OPT_IN) flags[count++] = "caching-yes";
        if (tracker->has_opted && bit & TRACKS_OPT_OUT) flags[count++] = "caching-no";
    }
    if (tracker && !tracker->recipient) flags[count++] = "broken_redirect";
    reply_set(reply, count);
    for (size_t i = 0; i < count; i++) reply_text(reply, flags[i]);
}

void client_trackinginfo_command(call *call) {
    const tracker *tracker = client_of(call)->tracker;
    reply_map(call->reply, 3);
    reply_text(call->reply, "flags");
    reply_flags(call->reply, tracker);
    reply_text(call->reply, "redirect");
    client_getredir_command(call);
    reply_text(call->reply, "prefixes");
    reply_array(call->reply, tracker ? tracker->prefixes.count : 0);
    if (!tracker) return;
    list_each (each, &tracker->prefixes.subscriptions, subscription, in_subscriber)
        reply_bulk(call->reply, prefix_of(call, each));
}
