/* Writes RESP replies, in the shapes of version 2 or 3, at the end of a buffer. */
#pragma once

#include "common/containers/segments.h"
#include "common/number.h"

typedef struct reply {
    buffer bytes;
    int protocol; /* 2 or 3 */

    /* Only a reply that goes to a connection uses the rest. */
    bool takes_blobs;
    segment_list shared; /* large values that are not copied, each with the place in `bytes` where it belongs */

    /* If set, it is asked before the buffer grows for a string. If it returns false, the string is left out and
     * `is_refused` is set. The caller that set the callback must then truncate the reply. */
    bool (*may_grow)(struct reply *reply, size_t length);
    bool is_refused;
} reply;

/* Below this, copying a string costs less than sharing it. */
enum { SHARED_REPLY_BYTES = 32 * KIB };

static inline void reply_ok(reply *reply) { buffer_append(&reply->bytes, SLICE("+OK\r\n")); }

/* In these two, line breaks become spaces, so that a user's text cannot end the reply. */
void reply_status(reply *reply, slice text);

/* The message starts with its code, as in "ERR syntax error". */
void reply_error(reply *reply, const char *format, ...) PRINTF_LIKE(2);

void reply_integer(reply *reply, int64_t value);
void reply_double(reply *reply, double value);
/* For a number that is already spelled out. */
void reply_double_text(reply *reply, slice text);
void reply_boolean(reply *reply, bool value);
void reply_bulk(reply *reply, slice bytes);
/* The bytes lie in the blob, and the reply must take blobs. */
void reply_shared_bulk(reply *reply, blob *blob, slice bytes);
void reply_bulk_integer(reply *reply, int64_t value);

static inline void reply_text(reply *reply, const char *text) { reply_bulk(reply, slice_of(text)); }

/* Pairs of a map. */
static inline void reply_named_text(reply *reply, const char *name, const char *text) {
    reply_text(reply, name);
    reply_text(reply, text);
}

static inline void reply_named_integer(reply *reply, const char *name, int64_t value) {
    reply_text(reply, name);
    reply_integer(reply, value);
}

/* Text for people, such as INFO. */
void reply_verbatim(reply *reply, slice text);

void reply_null(reply *reply);
void reply_null_array(reply *reply);

/* Each is followed by `count` replies, and a map by `count` pairs. */
void reply_array(reply *reply, size_t count);
void reply_map(reply *reply, size_t count);
void reply_set(reply *reply, size_t count);
void reply_push(reply *reply, size_t count);

/* For when the count is known only afterwards: take a mark, write the elements, then put one of the four headers above
 * in front of them. */
static inline size_t reply_mark(const reply *reply) { return reply->bytes.length; }
void reply_header_at(reply *reply, size_t mark, void (*header)(struct reply *, size_t), size_t count);

/* For when the count can be guessed: this corrects the array or map at the mark, whose header says `guess`. It moves
 * the elements only if the header's length changes. None of them may be shared. */
void reply_recount(reply *reply, size_t mark, size_t guess, size_t count);

/* For many short strings: reserve room for all, put them there, and advance to their end. The first returns NULL if the
 * reply is refused. A header takes at most REPLY_HEADER_BYTES, and a string that and two more than its own bytes. */
enum { REPLY_HEADER_BYTES = 1 + INTEGER_TEXT_BYTES + 2 };

static inline char *reply_reserve(reply *reply, size_t room) {
    if (reply->bytes.capacity - reply->bytes.length < room && reply->may_grow) {
        reply->is_refused = reply->is_refused || !reply->may_grow(reply, reply->bytes.length + room);
        if (reply->is_refused) return NULL;
    }
    return buffer_reserve(&reply->bytes, room);
}

static inline char *reply_put_header(char *end, char type, size_t count) {
    *end++ = type;
    if (count >= 100) {
        end += format_unsigned(end, count).length;
    } else {
        if (count >= 10) *end++ = (char)('0' + count / 10);
        *end++ = (char)('0' + count % 10);
    }
    return slice_copy(end, SLICE("\r\n"));
}

static inline char *reply_put_bulk(char *end, slice bytes) {
    return slice_copy(slice_copy(reply_put_header(end, '$', bytes.length), bytes), SLICE("\r\n"));
}

static inline void reply_advance_to(reply *reply, const char *end) {
    reply->bytes.length = (size_t)(end - reply->bytes.data);
}

/* Takes back all that was written since the mark. */
static inline void reply_truncate(reply *reply, size_t mark) {
    reply->bytes.length = mark;
    if (reply->shared.bytes) segments_truncate(&reply->shared, segments_count_up_to(&reply->shared, mark));
}

/* The reply's size on the wire, shared strings included. */
static inline size_t reply_length(const reply *reply) { return reply->bytes.length + reply->shared.bytes; }
