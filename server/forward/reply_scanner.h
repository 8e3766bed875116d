/* Finds where each reply ends in a stream of RESP that comes in pieces. It keeps none of the bytes. */
#pragma once

#include "common/containers/slice.h"

/* It starts zeroed, and is so again after each reply. */
typedef struct reply_scanner {
    uint64_t values_left; /* of the current reply, with the one that is being read */
    uint64_t bytes_left;  /* of a bulk string, with its line end */
    uint64_t number;      /* on the current line so far */
    char type;            /* of that line, or 0 before it */
    bool is_null;
} reply_scanner;

typedef enum scan_status { REPLY_INCOMPLETE, REPLY_COMPLETE, REPLY_MALFORMED } scan_status;

/* Takes bytes off the input, up to the end of the current reply. */
scan_status reply_scan(reply_scanner *scanner, slice *input);
