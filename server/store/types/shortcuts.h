/* Known places in a list's run, from which a scan can start. Cells can be read only forwards, so without them each pop
 * from the right would scan its whole run.
 *
 * The first shortcut follows the use of the run, a little in front of it. A second, if there is one, is kept near the
 * middle. They are a cache: reads move them too, and zeroed ones are valid for any run. */
#pragma once

#include "server/store/types/run.h"

typedef struct __attribute__((packed, may_alias)) shortcut {
    uint16_t index, offset;
} shortcut;

typedef struct shortcuts {
    shortcut *each;
    size_t count; /* 0 for a run that is not a list's */
} shortcuts;

/* A shortcut that is put this many items in front of a run's last one serves that many pops. */
enum { USUAL_LEAD = 12 };

/* A place from which to scan for an index. With shortcuts, it is at most `lead` items in front of it. */
spot shortcuts_start(shortcuts known, run whole, size_t index, size_t lead);

/* As run_span. */
spot shortcuts_span(shortcuts known, run whole, size_t index, size_t count);

/* Must be called when the `removed` items at a spot give way to others. */
static inline void shortcuts_shift(shortcuts known, spot at, size_t removed, size_t added, size_t added_bytes) {
    for (shortcut *each = known.each; each != known.each + known.count; each++) {
        if (each->index <= at.index) continue;
        if (each->index < at.index + removed)
            *each = (shortcut){(uint16_t)at.index, (uint16_t)at.offset};
        else
            *each = (shortcut){(uint16_t)(each->index - removed + added),
                               (uint16_t)(each->offset - at.bytes + added_bytes)};
    }
}
