/* Stream IDs as arguments and as text. As in call.h, a helper that returns false has replied with the error. */
#pragma once

#include "server/dispatch/call.h"
#include "server/store/streams/stream_id.h"

enum { ID_TEXT_BYTES = 2 * INTEGER_TEXT_BYTES + 1 };

/* Writes the ID's milliseconds and the dash, or its sequence number. They return the end of what they wrote. */
static inline char *id_put_ms(char *end, stream_id id) {
    return slice_copy(end + format_unsigned(end, stream_id_ms(id)).length, SLICE("-"));
}

static inline char *id_put_sequence(char *end, stream_id id) {
    return end + format_unsigned(end, stream_id_sequence(id)).length;
}

static inline slice format_id(char text[static ID_TEXT_BYTES], stream_id id) {
    return (slice){text, (size_t)(id_put_sequence(id_put_ms(text, id), id) - text)};
}

void reply_id(reply *reply, stream_id id);

/* Reads "5-3", or "5" as 5-0. */
bool parse_id(slice text, stream_id *id);
bool call_id(call *call, slice text, stream_id *id);

/* Checks that all of these are IDs. */
bool call_ids(call *call, const slice *texts, size_t count);

/* For a text that call_ids has checked. */
static inline stream_id checked_id(slice text) {
    stream_id id = 0;
    parse_id(text, &id);
    return id;
}

/* Also reads "-" and "+", the least and the greatest ID. */
bool call_id_or_extreme(call *call, slice text, stream_id *id);

/* The ends of a range. They may also be "-" or "+", or be excluded by a "(" in front. As the last, "5" is the greatest
 * ID of that millisecond. */
bool call_first_id(call *call, slice text, stream_id *id);
bool call_id_range(call *call, slice first, slice last, id_range *range);
