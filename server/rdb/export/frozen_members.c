/* A frozen hash, set or sorted set. Its members may come in any order, so one that is about to change is written at
 * once. */
#include "server/rdb/export/frozen_scan.h"
#include "server/rdb/export/frozen_value.h"
#include "server/rdb/types/collection_writer.h"

typedef struct frozen_members {
    frozen_value base;
    member_format format;
    frozen_scan scan;
} frozen_members;

static void begin(frozen_value *value, const rdb_style *style) {
    frozen_members *members = (frozen_members *)value;
    members->format = collection_write_head(value->output, value->entry, style);
    members->scan = frozen_scan_begin(value->store, value->secret, value->output->meter);
}

static void before(frozen_value *value, const coming_change *change) {
    if (change->kind != CHANGE_MEMBER && change->kind != CHANGE_MEMBER_REMOVAL) return;
    frozen_members *members = (frozen_members *)value;
    uint64_t hash = hash_of(value->secret, change->name);
    member old;
    if (frozen_scan_takes_early(&members->scan, change->name, hash, change->kind == CHANGE_MEMBER_REMOVAL) &&
        collection_find(value->entry, change->name, &old))
        collection_write_member(value->output, &old, &members->format);
}

static void visit(void *context, const member *member) {
    frozen_members *members = context;
    if (frozen_scan_takes(&members->scan, member->name))
        collection_write_member(members->base.output, member, &members->format);
}

static bool write_more(frozen_value *value) {
    frozen_scan *scan = &((frozen_members *)value)->scan;
    scan->cursor = collection_scan(value->entry, scan->cursor, visit, value);
    return scan->cursor != 0;
}

static void end(frozen_value *value) { frozen_scan_end(&((frozen_members *)value)->scan); }

const frozen_operations frozen_member_operations = {sizeof(frozen_members), begin, before, write_more, end};
