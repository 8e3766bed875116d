/* The consumer groups of a frozen stream. Groups and consumers are encoded at once, and pending entries, of which there
 * may be millions, in steps. */
#pragma once

#include "server/rdb/types/stream_format.h"

/* It must not be moved. */
typedef struct frozen_groups {
    const stream *stream;
    moment now;
    meter *meter;
    list_node groups; /* those still to be written, in order */
    dictionary by_name;
    buffer scratch;
} frozen_groups;

/* These are as the operations of frozen_value.h. */
void frozen_groups_begin(frozen_groups *frozen, const stream *stream, const moment *now, meter *meter);
void frozen_groups_before(frozen_groups *frozen, const coming_change *change);
bool frozen_groups_write_more(frozen_groups *frozen, buffer *output);
void frozen_groups_end(frozen_groups *frozen);
