/* Turns a whole collection in one of the usual encodings of the RDB format into cells, for RESTORE. Read a member at a
 * time, it would take many times as long as in Redis, which keeps a listpack as it comes.
 *
 * It names no fault. Whatever it declines is left to the reader in collection_codec.c, which does. */
#pragma once

#include "server/rdb/value.h"
#include "server/store/types/builder.h"

/* `body` is all that follows the kind. Returns whether the builder has been filled, and has passed its check. */
bool collection_pack(rdb_value *value, slice body, const moment *now, builder *builder);

/* The deadline on the cluster clock. A field that is dead by now is put like the others, and then reclaimed. */
static inline int64_t field_deadline_of(const moment *now, int64_t unix_ms) {
    if (unix_ms == NEVER) return NEVER;
    int64_t deadline_ms = moment_from_unix_ms(now, unix_ms);
    return deadline_ms <= now->ms ? ALREADY_PAST : MIN(deadline_ms, FIELD_DEADLINE_LIMIT_MS);
}
