/* Chooses among the builds of vector_loops.c. Each test names the flags that meson.build gives to that build. */
#include "common/vectors.h"

extern const vector_loops base_loops, avx2_loops, avx512_loops;

const vector_loops *vectors_up_to(vector_level limit) {
#if defined(__x86_64__) && !defined(LAPSE_PORTABLE)
    if (limit < VECTORS_AVX2 || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("popcnt"))
        return &base_loops;
    bool has_avx512 = __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vbmi") &&
                      __builtin_cpu_supports("avx512vpopcntdq");
    return limit >= VECTORS_AVX512 && has_avx512 ? &avx512_loops : &avx2_loops;
#else
    (void)limit;
    return &base_loops;
#endif
}
