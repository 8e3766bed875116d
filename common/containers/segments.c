/* Adds, finds and drops the segments of a list, and keeps their blobs' references. */
#include "common/containers/segments.h"

void segments_append(segment_list *list, segment added) {
    blob_retain(added.blob, list->items.meter);
    *BUFFER_PUSH(&list->items, segment) = added;
    list->bytes += added.bytes.length;
}

size_t segments_count_up_to(const segment_list *list, uint64_t position) {
    size_t low = 0, high = segments_count(list);
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (segments_at(list, middle)->position <= position)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void release(segment_list *list, const segment *dropped) {
    list->bytes -= dropped->bytes.length;
    blob_release(dropped->blob, list->items.meter);
}

void segments_drop_bytes(segment_list *list, size_t bytes) {
    for (; segments_count(list) && bytes >= segments_at(list, 0)->bytes.length; list->first++) {
        bytes -= segments_at(list, 0)->bytes.length;
        release(list, segments_at(list, 0));
    }
    if (!segments_count(list)) {
        segments_clear(list);
        return;
    }
    segment *first = segments_at(list, 0);
    first->bytes = slice_after(first->bytes, bytes);
    first->position += bytes;
    list->bytes -= bytes;
    if (list->first <= segments_count(list)) return;
    buffer_remove_first(&list->items, list->first * sizeof(segment));
    list->first = 0;
}

void segments_truncate(segment_list *list, size_t count) {
    for (size_t i = count; i < segments_count(list); i++) release(list, segments_at(list, i));
    list->items.length = (list->first + count) * sizeof(segment);
    if (count) return;
    buffer_free(&list->items);
    list->first = 0;
}

blob *segments_find_blob(const segment_list *list, slice bytes, size_t *hint) {
    for (size_t i = 0, count = segments_count(list); i < count; i++) {
        const segment *each = segments_at(list, (*hint + i) % count);
        if (each->bytes.data != bytes.data || each->bytes.length != bytes.length) continue;
        *hint = (*hint + i) % count;
        return each->blob;
    }
    return NULL;
}

size_t segments_buffer_bytes(const segment_list *list) {
    size_t bytes = list->items.capacity;
    for (size_t i = 0; i < segments_count(list); i++) {
        const blob *each = segments_at(list, i)->blob;
        if (!each->key_pointer && !each->link_references) bytes += memory_footprint(each->capacity) / each->references;
    }
    return bytes;
}

void segments_interleave(const segment_list *list, slice bytes, buffer *parts) {
    size_t start = 0;
    for (size_t i = 0; i < segments_count(list); i++) {
        const segment *next = segments_at(list, i);
        if (next->position > start)
            *BUFFER_PUSH(parts, segment) = (segment){NULL, {bytes.data + start, next->position - start}};
        *BUFFER_PUSH(parts, segment) = *next;
        start = next->position;
    }
    if (start < bytes.length) *BUFFER_PUSH(parts, segment) = (segment){NULL, slice_after(bytes, start)};
}
