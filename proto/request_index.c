/* Builds an index with the ordinary request parser. */
#include "proto/request_index.h"

size_t request_index_build(request_parser *parser, slice input, void *index, size_t capacity) {
    size_t used = 0;
    while (input.length && !request_is_inline(input) && used + indexed_request_bytes(0) <= capacity) {
        parser->limits = (request_limits){(capacity - used) / sizeof(indexed_request) - 1, input.length};
        parser->arguments.length = 0;
        if (request_parse(parser, input, &(request_progress){0}) != REQUEST_COMPLETE) break;
        indexed_request *added = (void *)((char *)index + used);
        *added = (indexed_request){parser->length, BUFFER_COUNT(&parser->arguments, slice)};
        for (size_t i = 0; i < added->count; i++) {
            slice argument = BUFFER_ITEMS(&parser->arguments, slice)[i];
            added->arguments[i].offset = argument.data - input.data;
            added->arguments[i].length = argument.length;
        }
        used += indexed_request_bytes(added->count);
        input = slice_after(input, parser->length);
    }
    return used;
}
