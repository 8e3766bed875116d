#include "replication/history.h"

#include "tests/unit/runner.h"

static generator ids;

static lineage branched(lineage lineage, uint64_t offset) {
    lineage_branch(&lineage, offset, &ids);
    return lineage;
}

/* Whether a node on `line` at `end` can feed one on `other` at `offset`. */
static bool holds(const lineage *lineage, uint64_t end, const struct lineage *other, uint64_t offset) {
    Wire__History position = lineage_describe(other, 0, offset);
    return lineage_holds(lineage, end, &position);
}

START_TEST(a_line_holds_its_parents_up_to_the_branch) {
    lineage first = branched((lineage){0}, 0), second = branched(first, 100), rival = branched(first, 100);
    ck_assert(holds(&second, 200, &first, 100));
    ck_assert(!holds(&second, 200, &first, 101));
    ck_assert(holds(&second, 200, &second, 200));
    ck_assert(!holds(&second, 200, &second, 201));
    ck_assert(!holds(&second, 200, &rival, 150));
}
END_TEST

/* A replica takes its primary's line when it resumes, which may be before it has caught up with the branch. */
START_TEST(a_node_that_is_short_of_a_branch_holds_only_what_it_has_reached) {
    lineage first = branched((lineage){0}, 0), second = branched(first, 100);
    ck_assert(!holds(&second, 50, &first, 80));

    lineage promoted = branched(second, 50);
    ck_assert(holds(&promoted, 200, &first, 50));
    ck_assert(!holds(&promoted, 200, &first, 80));
}
END_TEST

START_TEST(the_oldest_histories_are_forgotten) {
    lineage first = branched((lineage){0}, 0), lineage = first;
    for (int i = 1; i < LINEAGE_LIMIT; i++) lineage = branched(lineage, 10);
    ck_assert(holds(&lineage, 10, &first, 10));
    lineage = branched(lineage, 10);
    ck_assert(!holds(&lineage, 10, &first, 10));
}
END_TEST

START_TEST(only_hex_ids_are_read) {
    lineage sent = branched((lineage){0}, 0), read;
    Wire__History message = lineage_describe(&sent, 0, 7), *messages[] = {&message};
    ck_assert(lineage_read(&read, messages, 1));
    ck_assert_str_eq(read.histories[0].id, sent.histories[0].id);
    ck_assert(!lineage_read(&read, messages, 0));
    sent.histories[0].id[3] = '\n';
    ck_assert(!lineage_read(&read, messages, 1));
}
END_TEST

SUITE("replication/history", a_line_holds_its_parents_up_to_the_branch,
      a_node_that_is_short_of_a_branch_holds_only_what_it_has_reached, the_oldest_histories_are_forgotten,
      only_hex_ids_are_read)
