/* Where the requests in a run of bytes and their arguments lie, so that one thread can parse for another.
 *
 * An index covers the whole RESP requests that the bytes start with. It stops before one that is incomplete, inline or
 * malformed, which is left to request_parse. It means something only if the bytes do start with a request. */
#pragma once

#include "proto/request.h"

typedef struct indexed_request {
    uint32_t length, count;
    struct {
        uint32_t offset, length; /* from the start of the request */
    } arguments[];
} indexed_request;

/* Writes as many requests as fit to `index`, which must be aligned for them, and returns how many bytes they take.
 * `input` is shorter than 4 GB. The parser is scratch space. */
size_t request_index_build(request_parser *parser, slice input, void *index, size_t capacity);

static inline size_t indexed_request_bytes(size_t count) { return (1 + count) * sizeof(indexed_request); }

/* Leaves the parser as request_parse would for this request, whose bytes start at `start`. */
static inline void request_index_apply(request_parser *parser, const indexed_request *request, const char *start) {
    slice *arguments = buffer_extend(&parser->arguments, request->count * sizeof(slice));
    for (size_t i = 0; i < request->count; i++)
        arguments[i] = (slice){start + request->arguments[i].offset, request->arguments[i].length};
    parser->length = request->length;
}
