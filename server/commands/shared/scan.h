/* The arguments and the reply of SCAN, HSCAN, SSCAN and ZSCAN.
 *
 * Call scan_begin and scan_read_options. Then visit buckets while scan_goes_on is true, write a reply for each item
 * that scan_selects accepts, and call scan_end. */
#pragma once

#include "common/glob.h"
#include "server/dispatch/call.h"

typedef struct scan {
    call *call;
    uint64_t cursor;
    prepared_glob pattern;
    const slice *type; /* NULL for any */
    bool is_names_only;
    int64_t items_left;    /* of COUNT, which counts the items looked at */
    int64_t buckets_left;  /* bounds the work where buckets are empty */
    size_t mark, selected; /* where the items' replies start, and how many there are */
} scan;

/* Reads the cursor at `position`. */
bool scan_begin(scan *scan, call *call, size_t position);

/* Reads the options from `position` on. TYPE is accepted only by SCAN, which has no key before its cursor.
 * `names_only_option` is the command's word for leaving values out, or NULL if it has none. */
bool scan_read_options(scan *scan, size_t position, const char *names_only_option);

static inline bool scan_selects(scan *scan, slice name) {
    scan->items_left--;
    return glob_selects(&scan->pattern, name);
}

static inline bool scan_goes_on(scan *scan) { return scan->cursor && scan->items_left > 0 && --scan->buckets_left > 0; }

/* Puts the cursor in front of the items. */
void scan_end(scan *scan);
