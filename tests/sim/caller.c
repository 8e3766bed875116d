#include "tests/sim/caller.h"

#include "common/invariant.h"
#include "common/number.h"
#include "common/words.h"
#include "proto/reply.h"

static char *reserve(void *owner, size_t *capacity) {
    *capacity = 16 * KIB;
    return buffer_reserve(&((caller *)owner)->input, *capacity);
}

static void received(void *owner, size_t count) { ((caller *)owner)->input.length += count; }

static void writable(void *owner) { (void)owner; }

static void ended(void *owner, const char *reason) {
    (void)reason;
    ((caller *)owner)->has_ended = true;
}

static const transport_handler handler = {reserve, received, writable, ended};

caller *caller_create(transport *transport, uint64_t seed) {
    caller *created = memory_allocate(NULL, sizeof *created);
    *created = (caller){.transport = transport, .generator = {seed}};
    transport_attach(transport, &handler, created);
    return created;
}

void caller_destroy(caller *caller) {
    list_remove(&caller->node);
    transport_close(caller->transport);
    buffer_free(&caller->input);
    buffer_free(&caller->output);
    buffer_free(&caller->shown);
    memory_free(NULL, caller, sizeof *caller);
}

static uint64_t eight_bytes(caller *caller) {
    static const char words[] = "primary replica promote timeout backlog channel expired evicted ";
    uint64_t bytes = random_next(&caller->generator);
    if (caller->sends_text) memcpy(&bytes, words + bytes % 8 * sizeof bytes, sizeof bytes);
    return bytes;
}

static slice expand(caller *caller, slice word, buffer *bytes) {
    int64_t length;
    if (!word.length || word.data[0] != '#' || !parse_integer(slice_after(word, 1), &length)) return word;
    size_t count = (size_t)length / sizeof(uint64_t) + 1;
    uint64_t *filling = (uint64_t *)(void *)buffer_reserve(bytes, count * sizeof(uint64_t));
    for (size_t i = 0; i < count; i++) filling[i] = eight_bytes(caller);
    return (slice){bytes->data, (size_t)length};
}

void caller_queue(caller *caller, slice line) {
    buffer text = {0}, words = {0}, expanded = {0};
    bool is_split = words_split(line, buffer_reserve(&text, line.length), &words);
    INVARIANT(is_split);
    reply request = {caller->output, 2};
    reply_array(&request, BUFFER_COUNT(&words, slice));
    for (size_t i = 0; i < BUFFER_COUNT(&words, slice); i++)
        reply_bulk(&request, expand(caller, BUFFER_ITEMS(&words, slice)[i], &expanded));
    caller->output = request.bytes;
    buffer_free(&text);
    buffer_free(&words);
    buffer_free(&expanded);
}

bool caller_flush(caller *caller) {
    size_t written = transport_write(caller->transport, buffer_slice(&caller->output));
    buffer_remove_first(&caller->output, written);
    return written != 0;
}

/* Moves `input` past one reply. Returns false if that is not all there. */
static bool show_reply(slice *input, buffer *shown) {
    const char *end = memchr(input->data, '\n', input->length);
    if (!end) return false;
    char type = input->data[0];
    slice line = {input->data + 1, (size_t)(end - input->data) - 2};
    *input = slice_after(*input, line.length + 3);

    int64_t count;
    if (!strchr("$*%>", type) || !parse_integer(line, &count)) {
        buffer_print(shown, "%s%.*s", type == '-' ? "-" : "", (int)line.length, line.data);
    } else if (count < 0) {
        buffer_append(shown, SLICE("(nil)"));
    } else if (type == '$') {
        if (input->length < (size_t)count + 2) return false;
        buffer_append(shown, slice_first(*input, (size_t)count));
        *input = slice_after(*input, (size_t)count + 2);
    } else {
        buffer_append_byte(shown, '[');
        for (int64_t i = 0; i < (type == '%' ? 2 * count : count); i++) {
            if (i) buffer_append(shown, SLICE(", "));
            if (!show_reply(input, shown)) return false;
        }
        buffer_append_byte(shown, ']');
    }
    return true;
}

const char *caller_take_reply(caller *caller) {
    slice rest = buffer_slice(&caller->input);
    caller->shown.length = 0;
    if (!show_reply(&rest, &caller->shown)) return NULL;
    buffer_remove_first(&caller->input, caller->input.length - rest.length);
    return buffer_text(&caller->shown);
}
