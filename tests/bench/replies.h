/* Counts and checks a server's replies, in RESP2 or RESP3, without keeping them. waves.py loads this with ctypes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* It starts as zeros, and holds no pointers. */
typedef struct {
    uint64_t due;           /* replies that have not begun; a push is none */
    uint64_t elements_due;  /* of the reply that has begun */
    uint64_t bytes_to_skip; /* the rest of a bulk string */
    bool allow_null, allow_error;
    char line[256]; /* the start of the line being read */
    size_t line_length;
} replies;

/* A null is one that is a whole reply. An error counts wherever it is. */
void replies_expect(replies *replies, uint64_t count, bool allow_null, bool allow_error);
/* Returns the line that should not have come, or NULL. */
const char *replies_take(replies *replies, const char *bytes, size_t length);
bool replies_are_complete(const replies *replies);
size_t replies_size_bytes(void);
