/* What an I/O thread reads. The first byte chooses the room for its index, which must give what the parser gives. */
#include "common/invariant.h"
#include "proto/request_index.h"
#include "tests/fuzz/fuzz.h"

void fuzz_try(slice input) {
    size_t capacity = 1 + (size_t)take_byte(&input);
    char *index = memory_allocate(NULL, capacity);
    request_parser indexer = {0}, parser = {.limits = {SIZE_MAX, SIZE_MAX}};
    size_t used = request_index_build(&indexer, input, index, capacity);
    INVARIANT(used <= capacity);
    for (size_t at = 0; at < used; input = slice_after(input, parser.length)) {
        const indexed_request *next = (const void *)(index + at);
        at += indexed_request_bytes(next->count);
        indexer.arguments.length = parser.arguments.length = 0;
        request_index_apply(&indexer, next, input.data);
        INVARIANT(request_parse(&parser, input, &(request_progress){0}) == REQUEST_COMPLETE);
        INVARIANT(parser.length == indexer.length);
        INVARIANT(slice_equals(buffer_slice(&parser.arguments), buffer_slice(&indexer.arguments)));
    }
    buffer_free(&indexer.arguments);
    buffer_free(&parser.arguments);
    memory_free(NULL, index, capacity);
}

void fuzz_prepare(void) {
    fuzz_offer_words("*0\r\n *-1\r\n *1\r\n $0\r\n\r\n");
    fuzz_offer_seed(SLICE("P*2\r\n$3\r\nGET\r\n$1\r\nk\r\n*0\r\n*1\r\n$4\r\nPING\r\n*1\r\n$0\r\n\r\nPING\r\n"));
}
