/* Prefetching for commands that take any number of keys. Only a request's first key is prefetched with its batch. */
#pragma once

#include "server/dispatch/call.h"
#include "server/store/prefetch.h"

/* Call it before looking up the key at `at`, of those that lie `step` apart from `first` to before `end`. */
static inline void call_prefetch_keys(const call *call, size_t first, size_t at, size_t end, size_t step) {
    if ((at - first) / step % PREFETCH_LIMIT == 1 && at + step < end)
        store_prefetch_keys(call->store, call->session->database, &call->args[at], (end - at + step - 1) / step, step);
}
