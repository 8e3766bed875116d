/* The quorum arithmetic, against counting by the definition, for every input that matters. */
#include "replication/failover/voter_set.h"

#include "replication/failover/role.h"
#include "tests/unit/runner.h"

/* The seats of the new three voters and of the old three. They are the same while no voter is being replaced. */
static const size_t threes[2][VOTER_COUNT] = {{0, 1, JOINING}, {0, 1, LEAVING}};

static size_t count_at_least(const uint64_t *numbers, const size_t *seats, uint64_t least) {
    size_t count = 0;
    for (size_t i = 0; i < VOTER_COUNT; i++) count += numbers[seats[i]] >= least;
    return count;
}

static void fill_digits(uint64_t *numbers, unsigned code, unsigned base) {
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++, code /= base) numbers[i] = code % base;
}

START_TEST(a_quorum_reaches_what_two_of_each_three_have_reached) {
    for (voter_set set = {.count = VOTER_COUNT}; set.count <= VOTER_SET_LIMIT; set.count++) {
        for (unsigned code = 0; code < 4 * 4 * 4 * 4; code++) {
            uint64_t numbers[VOTER_SET_LIMIT], reached = 3;
            fill_digits(numbers, code, 4);
            while (count_at_least(numbers, threes[0], reached) < 2 ||
                   count_at_least(numbers, threes[set.count - VOTER_COUNT], reached) < 2)
                reached--;
            EXPECT(voter_set_reach(&set, numbers) == reached);
        }
    }
}
END_TEST

static bool elects(const voter_set *set, const uint64_t *numbers) {
    vote votes[VOTER_SET_LIMIT];
    for (size_t i = 0; i < VOTER_SET_LIMIT; i++) votes[i] = (vote)numbers[i];
    return voter_set_elects(set, votes);
}

START_TEST(each_three_elect_with_two_full_votes_or_three_of_any_kind) {
    for (voter_set set = {.count = VOTER_COUNT}; set.count <= VOTER_SET_LIMIT; set.count++) {
        for (unsigned code = 0; code < 3 * 3 * 3 * 3; code++) {
            uint64_t votes[VOTER_SET_LIMIT];
            fill_digits(votes, code, 3);
            bool is_elected = true;
            for (size_t i = 0; i <= set.count - VOTER_COUNT; i++)
                is_elected &= count_at_least(votes, threes[i], FULL_VOTE) >= 2 ||
                              count_at_least(votes, threes[i], FORGETFUL_VOTE) == VOTER_COUNT;
            EXPECT(elects(&set, votes) == is_elected);
        }
    }
}
END_TEST

/* One voter has restarted and forgotten the write. Whoever is elected must have heard from another that holds it. */
START_TEST(every_election_hears_from_a_holder_of_every_acknowledged_write) {
    for (voter_set set = {.count = VOTER_COUNT}; set.count <= VOTER_SET_LIMIT; set.count++) {
        for (unsigned code = 0; code < 16 * 16 * VOTER_SET_LIMIT; code++) {
            uint64_t holds[VOTER_SET_LIMIT], votes[VOTER_SET_LIMIT];
            fill_digits(holds, code, 2);
            fill_digits(votes, code / 16, 2);
            if (!voter_set_reach(&set, holds)) continue;
            bool hears_of_it = false;
            for (size_t i = 0; i < set.count; i++) {
                if (votes[i]) votes[i] = i == code / 256 ? FORGETFUL_VOTE : FULL_VOTE;
                hears_of_it |= holds[i] && votes[i] == FULL_VOTE;
            }
            EXPECT(hears_of_it || !elects(&set, votes));
        }
    }
}
END_TEST

START_TEST(a_leader_steps_down_before_it_takes_records) {
    for (role next = 0; next < ROLE_COUNT; next++)
        EXPECT(!role_applies_records(next) || !role_may_become(ROLE_LEADER, next));
    ck_assert(role_may_become(ROLE_LEADER, ROLE_CANDIDATE) && role_may_become(ROLE_CANDIDATE, ROLE_REPLICA));
}
END_TEST

SUITE("replication/voter_set", a_quorum_reaches_what_two_of_each_three_have_reached,
      each_three_elect_with_two_full_votes_or_three_of_any_kind,
      every_election_hears_from_a_holder_of_every_acknowledged_write, a_leader_steps_down_before_it_takes_records)
