#include "proto/event.h"

const event_description event_descriptions[EVENT_COUNT] = {
    [EVENT_NEW] = {"new", 'n'},
    [EVENT_KEYMISS] = {"keymiss", 'm'},
    [EVENT_DEL] = {"del", 'g'},
    [EVENT_EXPIRED] = {"expired", 'x'},
    [EVENT_EVICTED] = {"evicted", 'e'},
    [EVENT_EXPIRE] = {"expire", 'g'},
    [EVENT_PERSIST] = {"persist", 'g'},
    [EVENT_RENAME_FROM] = {"rename_from", 'g'},
    [EVENT_RENAME_TO] = {"rename_to", 'g'},
    [EVENT_MOVE_FROM] = {"move_from", 'g'},
    [EVENT_MOVE_TO] = {"move_to", 'g'},
    [EVENT_COPY_TO] = {"copy_to", 'g'},
    [EVENT_SET] = {"set", '$'},
    [EVENT_SET_EXPIRING] = {"set", '$'},
    [EVENT_SETRANGE] = {"setrange", '$'},
    [EVENT_APPEND] = {"append", '$'},
    [EVENT_INCRBY] = {"incrby", '$'},
    [EVENT_INCRBYFLOAT] = {"incrbyfloat", '$'},
};
