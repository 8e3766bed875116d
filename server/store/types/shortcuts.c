#include "server/store/types/shortcuts.h"

static spot span_from(run whole, spot start, size_t index, size_t count) {
    spot found = run_span(run_from(whole, start), index - start.index, count);
    return (spot){index, start.offset + found.offset, found.bytes};
}

static shortcut walk(run whole, shortcut start, size_t index) {
    return (shortcut){(uint16_t)index, (uint16_t)span_from(whole, (spot){start.index, start.offset}, index, 0).offset};
}

spot shortcuts_start(shortcuts known, run whole, size_t index, size_t lead) {
    shortcut start = {0};
    for (size_t i = 0; i < known.count; i++)
        if (known.each[i].index <= index && known.each[i].index > start.index) start = known.each[i];
    if (known.count && index - start.index > lead) {
        size_t middle = whole.count / 2;
        if (known.count > 1 && start.index < middle && middle + lead <= index)
            start = known.each[1] = walk(whole, start, middle);
        start = known.each[0] = walk(whole, start, index - lead);
    }
    return (spot){start.index, start.offset};
}

spot shortcuts_span(shortcuts known, run whole, size_t index, size_t count) {
    if (!known.count) return run_span(whole, index, count);
    if (index == whole.count) return (spot){index, whole.bytes};
    return span_from(whole, shortcuts_start(known, whole, index, USUAL_LEAD), index, count);
}
