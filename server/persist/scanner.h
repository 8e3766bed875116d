/* Reads a data file block by block, from a descriptor or from memory, and tells a torn end from damage. */
#pragma once

#include "server/persist/format.h"

typedef enum scan_result {
    SCANNED_BLOCK,
    SCANNED_ALL, /* any bytes after `position` are a torn write */
    SCAN_DAMAGED,
    SCAN_TOO_NEW,
    SCAN_UNREADABLE,
} scan_result;

typedef struct scanner {
    int descriptor; /* the caller closes it; -1 when scanning memory */
    uint64_t file_bytes;
    uint64_t written_bytes; /* without the zeros at the end, which a crash leaves where data never reached the disk */
    file_position position; /* of the next block */
    uint32_t version;
    const char *problem; /* after a failure */

    slice window; /* the part of the file that is in memory */
    uint64_t window_start, requested_end;
    buffer storage;
} scanner;

scanner scanner_of_file(int descriptor, uint64_t file_bytes, meter *meter);
scanner scanner_of_bytes(slice bytes); /* for tests and the fuzzer */

static inline void scanner_free(scanner *scanner) { buffer_free(&scanner->storage); }

/* Reads the next block. Its frames stay valid until the next call. */
scan_result scanner_next(scanner *scanner, slice *frames);
