#include "server/source/source_replies.h"

#include "common/number.h"
#include "replication/handshake.h"

enum { ARRAY_LIMIT = 16, LINE_LIMIT_BYTES = 64 * KIB };

const char *source_quote(char quoted[static SOURCE_QUOTE_BYTES], slice line) {
    size_t length = 0;
    for (; length < MIN(line.length, SOURCE_QUOTE_BYTES - 1); length++) {
        if (slice_starts_with(slice_after(line, length), SLICE(", with args"))) break;
        quoted[length] = line.data[length];
        if (quoted[length] < ' ' || quoted[length] > '~') quoted[length] = '?';
    }
    quoted[length] = '\0';
    return quoted;
}

static void read_info(source_replies *replies, slice text) {
    while (text.length) {
        slice value = slice_take_until(&text, SLICE("\r\n")), name = slice_take_until(&value, SLICE(":"));
        int64_t offset, port;
        if (slice_is(name, "master_host"))
            *slice_copy(replies->primary.host, slice_first(value, sizeof replies->primary.host - 1)) = 0;
        if (slice_is(name, "master_port") && parse_integer(value, &port)) replies->primary.port = (uint16_t)port;
        if (slice_is(name, "role")) replies->is_primary = slice_is(value, "master");
        replies->was_primary |= replies->is_primary;
        if (slice_is(name, "slave_read_only")) replies->is_read_only = slice_is(value, "1");
        if (slice_is(name, "master_replid"))
            *slice_copy(replies->position.id, slice_first(value, HISTORY_ID_BYTES)) = 0;
        if (slice_is(name, "master_repl_offset"))
            replies->position.offset = parse_integer(value, &offset) ? (uint64_t)offset : UINT64_MAX;
    }
}

static void read_client_list(source_replies *replies, slice text) {
    while (text.length)
        replies->takeovers += slice_equals(slice_take_until(&text, SLICE(" ")), SLICE("name=" TAKEOVER_CLIENT_NAME));
}

bool source_replies_take(source_replies *replies, frame_link *link) {
    for (slice line; replies->awaited; replies->awaited--, replies->awaits_auth = false) {
        size_t start = link->taken;
        if (!handshake_take_line(link, &line)) return link_unread(link).length <= LINE_LIMIT_BYTES;
        if (!line.length) return false;
        if (*line.data == '-' && !*replies->error && !(replies->awaits_auth && source_accepts_auth(line)))
            source_quote(replies->error, slice_after(line, 1));
        if (*line.data == '-' || *line.data == '+') continue;

        int64_t number;
        if (!parse_integer(slice_after(line, 1), &number)) return false;
        if (*line.data == ':') {
            replies->integer = number;
        } else if (*line.data == '*' && number <= ARRAY_LIMIT) {
            replies->awaited += MAX(number, 0);
        } else if (*line.data != '$' || number < 0 || number > SOURCE_REPLY_LIMIT_BYTES) {
            return false;
        } else if (link_unread(link).length < (size_t)number + 2) {
            link->taken = start;
            return true;
        } else {
            slice text = slice_first(link_unread(link), (size_t)number);
            (slice_starts_with(text, SLICE("id=")) ? read_client_list : read_info)(replies, text);
            link->taken += (size_t)number + 2;
        }
    }
    return true;
}
