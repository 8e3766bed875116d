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

START_TEST(footprints_are_the_allocators_size_classes) {
    for (size_t size = 1; size < 4 * GIB; size = size < 100000 ? size + 1 : memory_footprint(size) + 1) {
        EXPECT(memory_footprint(size) == nallocx(size, 0));
        EXPECT(memory_footprint(nallocx(size, 0)) == nallocx(size, 0));
    }
}
END_TEST

SUITE("common/memory", a_charge_counts_up_to_the_root_and_moves_with_its_meter,
      footprints_are_the_allocators_size_classes)
#else
SUITE("common/memory", a_charge_counts_up_to_the_root_and_moves_with_its_meter)
#endif
