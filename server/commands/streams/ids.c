#include "server/commands/streams/ids.h"

#include <errno.h>
#include <stdlib.h>

enum { LONGEST_ID_BYTES = 127, SAFE_DIGITS = 19 };

void reply_id(reply *reply, stream_id id) {
    char text[ID_TEXT_BYTES];
    reply_bulk(reply, format_id(text, id));
}

/* Redis takes all that strtoull does, such as spaces in front and a plus sign, but no plain negative number. */
static bool parse_unusual_number(slice text, uint64_t *number) {
    char copy[LONGEST_ID_BYTES + 1], *end;
    *slice_copy(copy, text) = '\0';
    int64_t integer;
    if (parse_integer(slice_of(copy), &integer) && integer < 0) return false;
    errno = 0;
    *number = strtoull(copy, &end, 10);
    return *copy && !*end && !errno;
}

/* Takes as many digits as cannot overflow, and returns whether there were any. */
static inline bool take_digits(slice *rest, uint64_t *number) {
    size_t length = 0, most = MIN(rest->length, SAFE_DIGITS);
    uint64_t sum = 0;
    for (unsigned digit; length < most && (digit = (unsigned char)rest->data[length] - (unsigned)'0') <= 9; length++)
        sum = sum * 10 + digit;
    *number = sum;
    *rest = slice_after(*rest, length);
    return length;
}

static bool parse_with_default(slice text, uint64_t sequence, stream_id *id) {
    uint64_t ms;
    slice rest = text;
    bool is_valid = take_digits(&rest, &ms);
    if (is_valid && rest.length && *rest.data == '-') {
        rest = slice_after(rest, 1);
        is_valid = take_digits(&rest, &sequence);
    }
    if (!is_valid || rest.length) {
        if (text.length > LONGEST_ID_BYTES) return false;
        rest = text;
        slice first = slice_take_until(&rest, SLICE("-"));
        is_valid =
            parse_unusual_number(first, &ms) && (first.length == text.length || parse_unusual_number(rest, &sequence));
    }
    *id = stream_id_of(ms, sequence);
    return is_valid;
}

bool parse_id(slice text, stream_id *id) { return parse_with_default(text, 0, id); }

static bool refuse_id(call *call) {
    return call_refuse(call, "Invalid stream ID specified as stream command argument");
}

bool call_id(call *call, slice text, stream_id *id) { return parse_id(text, id) || refuse_id(call); }

bool call_ids(call *call, const slice *texts, size_t count) {
    stream_id id;
    for (size_t i = 0; i < count; i++)
        if (!call_id(call, texts[i], &id)) return false;
    return true;
}

static bool parse_extreme(slice text, stream_id *id) {
    *id = slice_is(text, "+") ? STREAM_ID_MAX : 0;
    return slice_is(text, "+") || slice_is(text, "-");
}

bool call_id_or_extreme(call *call, slice text, stream_id *id) {
    return parse_extreme(text, id) || call_id(call, text, id);
}

static bool read_end(call *call, slice text, bool is_last, stream_id *id) {
    if (parse_extreme(text, id)) return true;
    bool is_excluded = text.length > 1 && text.data[0] == '(';
    if (!parse_with_default(slice_after(text, is_excluded), is_last ? UINT64_MAX : 0, id)) return refuse_id(call);
    if (!is_excluded) return true;
    if (*id == (is_last ? 0 : STREAM_ID_MAX)) {
        reply_error(call->reply, "ERR invalid %s ID for the interval", is_last ? "end" : "start");
        return false;
    }
    *id = is_last ? *id - 1 : *id + 1;
    return true;
}

bool call_first_id(call *call, slice text, stream_id *id) { return read_end(call, text, false, id); }

bool call_id_range(call *call, slice first, slice last, id_range *range) {
    return read_end(call, first, false, &range->first) && read_end(call, last, true, &range->last);
}
