#include "common/memory.h"

#include "tests/unit/runner.h"

START_TEST(a_charge_counts_up_to_the_root_and_moves_with_its_meter) {
    meter root = {0}, other_root = {0}, child = {.parent = &root};
    void *block = memory_resize(&child, memory_allocate(&child, 10), 10, 100);
    ck_assert_uint_eq(root.bytes, 112);
    meter_move(&child, &other_root);
    ck_assert_uint_eq(root.bytes, 0);
    ck_assert_uint_eq(other_root.bytes, 112);
    memory_free(&child, block, 100);
    ck_assert_uint_eq(other_root.bytes, 0);
}
END_TEST

#ifdef LAPSE_JEMALLOC
#include <jemalloc/jemalloc.h>

static void expect_whole_class(const void *block, size_t size) { EXPECT(sallocx(block, 0) == memory_footprint(size)); }

START_TEST(every_block_is_as_large_as_its_footprint) {
    ck_assert_uint_eq(memory_undercounted_class(), 0);
    for (size_t size = 1; size < 4 * MIB; size = memory_footprint(size) + 1) {
        void *block = memory_allocate(NULL, size);
        expect_whole_class(block, size);
        expect_whole_class(block = memory_relocate(block, size), size);
        expect_whole_class(block = memory_resize(NULL, block, size, 3 * size), 3 * size);
        memory_free(NULL, block, 3 * size);
    }
}
END_TEST

SUITE("common/memory", a_charge_counts_up_to_the_root_and_moves_with_its_meter,
      every_block_is_as_large_as_its_footprint)
#else
SUITE("common/memory", a_charge_counts_up_to_the_root_and_moves_with_its_meter)
#endif
