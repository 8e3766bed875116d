#include "replication/history.h"

#include "tests/unit/runner.h"

static generator ids;

static history_line branched(history_line line, uint64_t offset) {
    line_branch(&line, offset, &ids);
    return line;
}

/* Whether a node on `line` at `end` can feed one on `other` at `offset`. */
static bool holds(const history_line *line, uint64_t end, const history_line *other, uint64_t offset) {
    Wire__History position = line_describe(other, 0, offset);
    return line_holds(line, end, &position);
}

START_TEST(a_line_holds_its_parents_up_to_the_branch) {
    history_line first = branched((history_line){0}, 0), second = branched(first, 100), rival = branched(first, 100);
    ck_assert(holds(&second, 200, &first, 100));
    ck_assert(!holds(&second, 200, &first, 101));
    ck_assert(holds(&second, 200, &second, 200));
    ck_assert(!holds(&second, 200, &second, 201));
    ck_assert(!holds(&second, 200, &rival, 150));
}
END_TEST

/* A replica takes its primary's line when it resumes, which may be before it has caught up with the branch. */
START_TEST(a_node_that_is_short_of_a_branch_holds_only_what_it_has_reached) {
    history_line first = branched((history_line){0}, 0), second = branched(first, 100);
    ck_assert(!holds(&second, 50, &first, 80));

    history_line promoted = branched(second, 50);
    ck_assert(holds(&promoted, 200, &first, 50));
    ck_assert(!holds(&promoted, 200, &first, 80));
}
END_TEST

START_TEST(the_oldest_histories_are_forgotten) {
    history_line first = branched((history_line){0}, 0), line = first;
    for (int i = 1; i < LINE_LIMIT; i++) line = branched(line, 10);
    ck_assert(holds(&line, 10, &first, 10));
    line = branched(line, 10);
    ck_assert(!holds(&line, 10, &first, 10));
}
END_TEST

START_TEST(only_hex_ids_are_read) {
    history_line sent = branched((history_line){0}, 0), read;
    Wire__History message = line_describe(&sent, 0, 7), *messages[] = {&message};
    ck_assert(line_read(&read, messages, 1));
    ck_assert_str_eq(read.histories[0].id, sent.histories[0].id);
    ck_assert(!line_read(&read, messages, 0));
    sent.histories[0].id[3] = '\n';
    ck_assert(!line_read(&read, messages, 1));
}
END_TEST

SUITE("replication/history", a_line_holds_its_parents_up_to_the_branch,
      a_node_that_is_short_of_a_branch_holds_only_what_it_has_reached, the_oldest_histories_are_forgotten,
      only_hex_ids_are_read)
