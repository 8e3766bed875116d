/* Counts what OpenSSL allocates. Its allocator is one for the process, and so is the count. Any thread may use it. */
#pragma once

#include "common/basics.h"

/* Comes before any other use of OpenSSL. Further calls do nothing. */
void tls_memory_start_counting(void);

/* Comes before a second thread uses OpenSSL. Until then, counting needs no atomic instructions. */
void tls_memory_share(void);

/* Adds memory that TLS holds outside OpenSSL. The sum wraps around, so a difference of sizes may be negative. */
void tls_memory_add(size_t bytes);

size_t tls_memory_bytes(void);
