/* Tests the variant that the build uses. tests/portability builds the others. */
#include "server/store/tags.h"

#include "tests/unit/runner.h"

START_TEST(matching_finds_exactly_the_equal_tags) {
    /* Neighbours in value are what a trick with carries gets wrong. */
    static const uint8_t values[] = {0, 1, 2, 0x7e, 0x7f, 0x80, 0x81, 0xfe, 0xff};
    generator random = SEEDED_GENERATOR;
    for (int round = 0; round < 50000; round++) {
        uint8_t tags[TAG_COUNT], wanted = values[random_below(&random, COUNT_OF(values))];
        for (unsigned i = 0; i < TAG_COUNT; i++) tags[i] = values[random_below(&random, COUNT_OF(values))];
        tag_set matches = tags_match(tags, wanted);
        for (unsigned i = 0; i < TAG_COUNT; i++) {
            if (tags[i] != wanted) continue;
            EXPECT(matches && tag_set_first(matches) == i);
            matches = tag_set_rest(matches);
        }
        EXPECT(!matches);
    }
}
END_TEST

SEEDED_SUITE("store/tags", 1, matching_finds_exactly_the_equal_tags)
