#include "proto/frame.h"

#include <endian.h>

#include "tests/unit/runner.h"

/* A frame whose message has one field, number 2, which holds as many copies of `piece` as fit in a megabyte. */
static bool unpacks_as_acknowledgement(slice piece) {
    uint32_t length = (uint32_t)((MIB - 8) / piece.length * piece.length);
    const uint8_t field[] = {2 << 3 | 2, (uint8_t)(length | 128), (uint8_t)(length >> 7 | 128),
                             (uint8_t)(length >> 14)};
    buffer frame = {0};
    *BUFFER_PUSH(&frame, uint32_t) = htole32(length + sizeof field);
    buffer_append(&frame, (slice){(const char *)field, sizeof field});
    for (size_t i = 0; i < length / piece.length; i++) buffer_append(&frame, piece);
    Wire__Up *message = frame_unpack(&wire__up__descriptor, buffer_slice(&frame));
    bool is_unpacked = message && message->message_case == WIRE__UP__MESSAGE_ACKNOWLEDGEMENT;
    frame_release(message);
    buffer_free(&frame);
    return is_unpacked;
}

START_TEST(a_frame_that_would_cost_far_more_than_its_size_is_refused) {
    ck_assert(unpacks_as_acknowledgement(SLICE("\x7a\x0e"
                                               "of a later one")));
    ck_assert(!unpacks_as_acknowledgement(SLICE("\x78\x01"))); /* unknown fields, as small as they come */
    ck_assert(!unpacks_as_acknowledgement(SLICE("\x52\x0e\x0a\x0c\x0a\x0a"
                                                "host:63790"))); /* rolls, which are merged */
}
END_TEST

START_TEST(a_batch_of_the_smallest_numbers_unpacks_at_any_size) {
    enum { COUNT = 4 * MIB };
    Wire__Batch batch = WIRE__BATCH__INIT;
    batch.n_numbers = COUNT;
    batch.numbers = memory_allocate_zeroed(NULL, COUNT * sizeof(int64_t));
    buffer frame = {0};
    frame_append(&frame, &batch.base);
    Wire__Batch *unpacked = frame_unpack(&wire__batch__descriptor, buffer_slice(&frame));
    ck_assert_ptr_nonnull(unpacked);
    ck_assert_uint_eq(unpacked->n_numbers, COUNT);
    frame_release(unpacked);
    buffer_free(&frame);
    memory_free(NULL, batch.numbers, COUNT * sizeof(int64_t));
}
END_TEST

SUITE("proto/frame", a_frame_that_would_cost_far_more_than_its_size_is_refused,
      a_batch_of_the_smallest_numbers_unpacks_at_any_size)
