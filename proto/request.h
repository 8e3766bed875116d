/* Parses requests in place: RESP arrays of bulk strings, and inline commands. */
#pragma once

#include "common/containers/segments.h"

enum {
    INLINE_LIMIT_BYTES = 64 * KIB,
    DETACHED_ARGUMENT_BYTES = 64 * KIB, /* an argument of this size may be read into a blob instead of the input */
};

typedef struct request_limits {
    size_t arguments, argument_bytes;
} request_limits;

/* How far an incomplete request has been checked, so that one which comes in many pieces is read only twice. */
typedef struct request_progress {
    size_t checked_bytes, missing_arguments;
    size_t needed_bytes;   /* the request is at least this long */
    size_t argument_bytes; /* the length of the argument that ends there, with its line end after it */
} request_progress;

typedef enum request_status {
    REQUEST_COMPLETE,
    REQUEST_INCOMPLETE,
    REQUEST_MALFORMED,
} request_status;

typedef struct request_parser {
    request_limits limits;
    const segment_list *detached; /* arguments whose bytes are missing from the input, by where they belong; or NULL */
    buffer arguments;             /* slice: each complete request adds its own, perhaps none */
    buffer words;                 /* the unquoted bytes of the latest inline request, which the next one overwrites */
    size_t length;                /* of the latest complete request */
    char problem[64];             /* what is wrong with the latest malformed request */
} request_parser;

static inline bool request_is_inline(slice input) { return input.length && input.data[0] != '*'; }

/* Parses the request that the input starts with. `progress` belongs to the connection, and starts zeroed. */
request_status request_parse(request_parser *parser, slice input, request_progress *progress);

/* What is left of a request that is dropped as it comes in. */
typedef struct request_remainder {
    size_t bytes, arguments; /* bytes of the current argument, with its CRLF; and arguments after it */
} request_remainder;

/* Takes as much of the remainder off the input as has come. */
request_status request_skip(request_parser *parser, slice *input, request_remainder *remainder);

/* Appends a request of these words, in RESP. */
void request_write(buffer *output, const slice *words, size_t count);
