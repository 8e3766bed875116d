/* Key names, one on each line. A name matches its shape, and a tree of shapes loses no key however it folds them. */
#include "common/glob.h"
#include "common/invariant.h"
#include "server/insight/pattern_tree.h"
#include "tests/fuzz/fuzz.h"

static void count_keys(void *context, slice pattern, const pattern_tally *tally) {
    *(size_t *)context += (size_t)tally->keys;
    for (size_t i = 0; i < pattern.length; i++) INVARIANT((unsigned char)pattern.data[i] >= ' ');
}

void fuzz_try(slice input) {
    meter memory = {0};
    pattern_tree tree = {&memory};
    size_t added = 0, found = 0;
    for (; input.length; added++) {
        char room[SHAPE_LIMIT_BYTES];
        slice key = take_until(&input, SLICE("\n")), shape = key_shape_of(key, room);
        INVARIANT(glob_matches(shape, key));
        pattern_tree_add(&tree, shape, &(pattern_tally){.keys = 1, .weight = (double)key.length + 1});
    }
    pattern_tree_finish(&tree);
    pattern_tree_visit(&tree, count_keys, &found);
    pattern_tree_free(&tree);
    INVARIANT(found == added && !memory.bytes);
}

void fuzz_prepare(void) {
    fuzz_offer_words(": / - . * \\ 17 deadbeef 123e4567-e89b-12d3-a456-426614174000");
    buffer seed = {0};
    for (int i = 0; i < 100; i++) buffer_print(&seed, "%c%c:x:y:z:%d:u:v:w:x:y:z\n", 'g' + i % 10, 'g' + i / 10, i);
    fuzz_offer_seed(buffer_slice(&seed));
    buffer_free(&seed);
}
