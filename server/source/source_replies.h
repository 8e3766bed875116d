/* Reads the replies of a Redis or Valkey to a few pipelined commands, and keeps what a takeover needs of them. */
#pragma once

#include "server/source/psync.h"

#define TAKEOVER_CLIENT_NAME "lapse-takeover"

/* The limit has room for the CLIENT LIST of over 100,000 clients. */
enum { SOURCE_QUOTE_BYTES = 160, SOURCE_REPLY_LIMIT_BYTES = 64 * MIB };

/* Zero it for each pipeline, and count the commands in `awaited`. */
typedef struct source_replies {
    int64_t awaited;  /* replies, and the items of arrays that have begun */
    bool awaits_auth; /* the first is the reply to AUTH */

    char error[SOURCE_QUOTE_BYTES]; /* the first, or "" */
    int64_t integer;                /* the latest */

    /* From the latest INFO replication. */
    source_position position;
    bool is_primary, is_read_only;
    endpoint primary; /* if it is a replica */

    bool was_primary; /* in any INFO replication */
    int takeovers;    /* the clients with TAKEOVER_CLIENT_NAME, in any CLIENT LIST */
} source_replies;

/* Takes the replies that have come. Returns false if one is malformed or over the limit. */
bool source_replies_take(source_replies *replies, frame_link *link);

/* A server that has no password objects to AUTH with a plain ERR, and still takes commands. */
static inline bool source_accepts_auth(slice line) {
    return slice_equals(line, SLICE("+OK")) || slice_starts_with(line, SLICE("-ERR AUTH"));
}

/* The start of a reply as printable text, without the arguments that a server quotes of an unknown command. */
const char *source_quote(char quoted[static SOURCE_QUOTE_BYTES], slice line);
