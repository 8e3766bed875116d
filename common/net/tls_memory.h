/* The account of OpenSSL's memory. The library has one allocator for the whole process. */
#pragma once

#include "common/memory.h"

/* Has to come before any other use of OpenSSL. From then on its blocks are charged to the meter that this returns. */
meter *tls_memory_start_counting(void);
