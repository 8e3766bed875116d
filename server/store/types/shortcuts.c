#include "server/store/types/shortcuts.h"

static spot span_from(run whole, spot start, size_t index, size_t count) {
    spot found = run_span(run_from(whole, start), index - start.index, count);
    return (spot){index, start.offset + found.offset, found.bytes};
}

static spot move_shortcut(shortcut *moved, run whole, spot start, size_t index) {
    spot reached = span_from(whole, start, index, 0);
    *moved = (shortcut){(uint16_t)index, (uint16_t)reached.offset};
    return reached;
}

spot shortcuts_start(shortcuts known, run whole, size_t index, size_t lead) {
    spot start = {0};
    for (size_t i = 0; i < known.count; i++)
        if (known.each[i].index <= index && known.each[i].index > start.index)
            start = (spot){known.each[i].index, known.each[i].offset};
    if (!known.count || index - start.index <= lead) return start;
    size_t middle = whole.count / 2;
    if (known.count > 1 && start.index < middle && middle + lead <= index)
        start = move_shortcut(&known.each[1], whole, start, middle);
    return move_shortcut(&known.each[0], whole, start, index - lead);
}

spot shortcuts_span(shortcuts known, run whole, size_t index, size_t count) {
    if (!known.count) return run_span(whole, index, count);
    if (index == whole.count) return (spot){index, whole.bytes};
    return span_from(whole, shortcuts_start(known, whole, index, USUAL_LEAD), index, count);
}
