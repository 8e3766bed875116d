/* A frozen list. What is left to write is a sequence of spans: each is a range of elements that are still in the list,
 * followed by some that have been encoded already. A change inside a range splits it, and moves the ranges behind. */
#include "server/rdb/export/frozen_value.h"
#include "server/rdb/types/collection_writer.h"

enum {
    STEP_ELEMENTS = 16,
    /* A split also encodes this many elements on each side, so that spans stay few. */
    MARGIN_ELEMENTS = 256,
};

typedef struct span {
    size_t first, end; /* positions in the list as it is now */
    buffer encoded;
} span;

typedef struct frozen_list {
    frozen_value base;
    member_format format;
    buffer spans; /* the last to be written comes first */
} frozen_list;

static void begin(frozen_value *value, const rdb_style *style) {
    frozen_list *list = (frozen_list *)value;
    list->format = collection_write_head(value->output, value->entry, style);
    list->spans.meter = value->output->meter;
    *BUFFER_PUSH(&list->spans, span) = (span){0, collection_count(value->entry), {.meter = list->spans.meter}};
}

static void write_elements(const frozen_list *list, size_t first, size_t end, buffer *output) {
    walker walker;
    walker_start(&walker, list->base.entry, first, false);
    for (member each; first < end && walker_next(&walker, &each); first++)
        collection_write_member(output, &each, &list->format);
}

/* Encodes the span's elements in and around a range. The span keeps those behind them, and a new one, at the next
 * index, has those in front. */
static void split(frozen_list *list, size_t index, size_t first, size_t end) {
    span *back = BUFFER_ITEMS(&list->spans, span) + index;
    span front = {
        back->first, MAX(back->first + MARGIN_ELEMENTS, first) - MARGIN_ELEMENTS, {.meter = list->spans.meter}};
    back->first = MIN(back->end, end + MARGIN_ELEMENTS);
    write_elements(list, front.end, back->first, &front.encoded);
    buffer_insert(&list->spans, (index + 1) * sizeof front, (slice){(const char *)&front, sizeof front});
}

static void before(frozen_value *value, const coming_change *change) {
    if (change->kind != CHANGE_ELEMENTS) return;
    frozen_list *list = (frozen_list *)value;
    size_t first = change->position, end = first + change->removed;
    for (size_t i = 0; i < BUFFER_COUNT(&list->spans, span); i++) {
        span *each = BUFFER_ITEMS(&list->spans, span) + i;
        if (each->first == each->end) continue;
        if (each->end <= first) return;
        if (each->first < end) split(list, i, first, end);
        each = BUFFER_ITEMS(&list->spans, span) + i;
        each->first += change->inserted - change->removed;
        each->end += change->inserted - change->removed;
    }
}

static bool write_more(frozen_value *value) {
    frozen_list *list = (frozen_list *)value;
    span *next = BUFFER_ITEMS(&list->spans, span) + BUFFER_COUNT(&list->spans, span) - 1;
    if (next->first != next->end) {
        size_t end = MIN(next->end, next->first + STEP_ELEMENTS);
        write_elements(list, next->first, end, value->output);
        next->first = end;
        return true;
    }
    frozen_value_hand_over(&next->encoded, value->output);
    list->spans.length -= sizeof *next;
    return list->spans.length != 0;
}

static void end(frozen_value *value) {
    buffer *spans = &((frozen_list *)value)->spans;
    for (size_t i = 0; i < BUFFER_COUNT(spans, span); i++) buffer_free(&BUFFER_ITEMS(spans, span)[i].encoded);
    buffer_free(spans);
}

const frozen_operations frozen_list_operations = {sizeof(frozen_list), begin, before, write_more, end};
