/* A frozen string. Its parts are pages. */
#include "server/rdb/export/frozen_value.h"
#include "server/rdb/export/kept_parts.h"
#include "server/rdb/output.h"

enum { PAGE_BYTES = 4 * KIB };

typedef struct frozen_string {
    frozen_value base;
    size_t length;
    kept_parts pages;
} frozen_string;

static void begin(frozen_value *value, const rdb_style *style) {
    frozen_string *string = (frozen_string *)value;
    string->length = entry_string(value->entry).length;
    string->pages = kept_parts_make(&(stream_id){string->length / PAGE_BYTES}, value->output->meter);
    rdb_write_kind(value->output, RDB_STRING, value->entry, style);
    rdb_write_length(value->output, string->length);
}

/* The string may have grown, but it never gets shorter than it was. */
static slice page_of(const frozen_string *string, size_t page) {
    slice bytes = slice_first(entry_string(string->base.entry), string->length);
    return slice_first(slice_after(bytes, page * PAGE_BYTES), PAGE_BYTES);
}

static void before(frozen_value *value, const coming_change *change) {
    if (change->kind != CHANGE_BYTES) return;
    frozen_string *string = (frozen_string *)value;
    size_t end = MIN(change->position + change->inserted, string->length);
    for (size_t page = change->position / PAGE_BYTES; page * PAGE_BYTES < end; page++) {
        buffer *kept = kept_parts_add(&string->pages, page);
        if (kept) buffer_append(kept, page_of(string, page));
    }
}

static bool write_more(frozen_value *value) {
    frozen_string *string = (frozen_string *)value;
    stream_id page = string->pages.next_id;
    if (kept_parts_step(&string->pages, &page, value->output))
        buffer_append(value->output, page_of(string, (size_t)page));
    return !string->pages.is_done;
}

static void end(frozen_value *value) { kept_parts_free(&((frozen_string *)value)->pages); }

const frozen_operations frozen_string_operations = {sizeof(frozen_string), begin, before, write_more, end};
