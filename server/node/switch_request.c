#include "server/node/switch_request.h"

#include "replication/handshake.h"

enum { CONNECT_LIMIT_MS = 500, ASK_AGAIN_MS = 500, REPLY_LIMIT_BYTES = 4 * KIB };

/* Returns how many there are, or SIZE_MAX if the text is no such list. */
static size_t read_addresses(slice text, sentinel_hello targets[static SENTINEL_LIMIT]) {
    size_t count = 0;
    for (; text.length; count++) {
        slice host = slice_take_until(&text, SLICE(" ")), port = slice_take_until(&text, SLICE(" "));
        if (count == SENTINEL_LIMIT || endpoint_parse(&targets[count].sentinel, host, port)) return SIZE_MAX;
    }
    return count;
}

static const char *parse_addresses(void *value, slice text) {
    sentinel_hello targets[SENTINEL_LIMIT];
    if (text.length >= sizeof(sentinel_addresses) || read_addresses(text, targets) == SIZE_MAX)
        return "it takes up to 8 pairs of a host and a port, in under 1024 bytes";
    *(sentinel_addresses *)value = (sentinel_addresses){0};
    slice_copy(((sentinel_addresses *)value)->text, text);
    return NULL;
}

static void format_addresses(const void *value, buffer *text) {
    buffer_print(text, "%s", ((const sentinel_addresses *)value)->text);
}

#define AT(field) offsetof(sentinel_options, field)

const option sentinel_option_table[] = {
    {"sentinel-addresses", OPTION_CUSTOM, AT(addresses), "", .flags = OPTION_MANY_WORDS, .parse = parse_addresses,
     .format = format_addresses,
     .help = "The hosts and ports of the Sentinels that a stopping primary asks for a switch. By default, those that "
             "have greeted it."},
    {"sentinel-user", OPTION_TEXT, AT(user), "", .help = "The user that it is to those, if not the default one."},
    {"sentinel-password", OPTION_TEXT, AT(password), "", .flags = OPTION_SECRET,
     .help = "The password that it gives them. It is sent only to `sentinel-addresses`."},
    {0},
};

void switch_request_begin(switch_request *request) {
    const known_sentinels *known = request->sentinels;
    for (size_t i = 0; i < SENTINEL_LIMIT; i++) request->targets[i] = known->hellos[0];
    request->tried_count = 0;
    request->has_given_up = false;
    request->target_count = read_addresses(slice_of(request->options->addresses.text), request->targets);
    request->sends_password = request->target_count != 0;
    if (request->target_count) return;
    memcpy(request->targets, known->hellos, sizeof known->hellos);
    request->target_count = known->count;
}

void switch_request_end(switch_request *request) { link_close(&request->link); }

static bool ask_next(switch_request *request, int64_t now_ms) {
    link_close(&request->link);
    while (request->tried_count < request->target_count && !*request->targets[request->tried_count].group_name)
        request->tried_count++;
    if (request->tried_count == request->target_count) {
        log_write(request->logger, LOG_WARNING, "No Sentinel can be asked for a switch");
        return false;
    }
    const sentinel_hello *target = &request->targets[request->tried_count++];
    log_write(request->logger, LOG_NOTICE, "Asking the Sentinel at %s for a switch before stopping",
              endpoint_named(&target->sentinel).text);
    link_open(&request->link, request->dial(request->context, &target->sentinel), REPLY_LIMIT_BYTES, NULL);
    request->dialled_ms = now_ms;
    const sentinel_options *options = request->options;
    request->awaited_replies =
        1 + (request->sends_password && handshake_queue_auth(&request->link, &options->user, &options->password));
    handshake_queue_command(&request->link,
                            (slice[]){SLICE("SENTINEL"), SLICE("FAILOVER"), slice_of(target->group_name)}, 3);
    return true;
}

/* Returns false after an error that asking again would not cure. */
static bool take_replies(switch_request *request) {
    for (slice line; request->awaited_replies && handshake_take_line(&request->link, &line);
         request->awaited_replies--) {
        if (slice_equals(line, SLICE("+OK"))) continue;
        slice code = slice_take_until(&line, SLICE(" ")); /* the rest may quote the password */
        log_write(request->logger, LOG_WARNING, "Sentinel has refused the switch: %.*s", SLICE_QUOTE(code));
        if (!slice_equals(code, SLICE("-INPROG")) && !slice_equals(code, SLICE("-NOGOODSLAVE"))) return false;
    }
    return link_unread(&request->link).length <= REPLY_LIMIT_BYTES;
}

static bool keep_asking(switch_request *request, int64_t now_ms) {
    frame_link *link = &request->link;
    if (!link->transport) return ask_next(request, now_ms);
    link_flush(link);
    if (!take_replies(request)) return false;
    if (!request->awaited_replies) {
        if (now_ms - request->dialled_ms < ASK_AGAIN_MS) return true;
        request->tried_count--; /* another Sentinel would begin a second failover beside this one's */
        return ask_next(request, now_ms);
    }
    bool has_failed = *link->ended || (link->transport->congested && now_ms - request->dialled_ms > CONNECT_LIMIT_MS);
    return !has_failed || ask_next(request, now_ms);
}

bool switch_request_run(switch_request *request, int64_t now_ms) {
    request->has_given_up = request->has_given_up || !keep_asking(request, now_ms);
    return !request->has_given_up;
}
