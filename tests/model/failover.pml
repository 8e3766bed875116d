/* The rules of docs/failover.md as a Spin model. tests/model/run checks it.
 *
 * Nodes 0 to 2 begin as voters, with node 0 leading term 1, and node 3 is a spare. Any node may be promoted at any
 * time. The model asserts that no term has two leaders, and that every leader of a later term holds an acknowledged
 * write.
 *
 * What is abstracted:
 *
 * - There are no clocks or links. Any step may be put off for ever, which covers pauses and partitions.
 * - There is one write, which any leader may make at any time, and so it stands for each write. Others would only order
 *   positions that agree on the term and on this one.
 * - A vote and its reply are one step, and counting the votes is a later one. So a candidate may count a vote whose
 *   voter has since restarted or voted again. Counting, catching up and opening the term are one step, since the
 *   candidate neither writes nor acknowledges in between.
 * - A leader reads acknowledgements from its replicas' state. One that arrives late has the effect of one that arrived
 *   at once, at a leader that then paused.
 * - A working disk saves at once. A crash before a save is a disk that fails, and then a crash.
 *
 * Left out, and tested in tests/sim/: that writes resume, forming the first voters, groups, lost state files, addresses,
 * chains of replicas and FORCE. */

/* Bounds. */
#ifndef NODES
#define NODES 4 /* 3 leaves the spare out */
#endif
#ifndef TERMS
#define TERMS 3 /* the highest term */
#endif
#ifndef MOVES
#define MOVES 0 /* of seats */
#endif
#ifndef FAULTS
#define FAULTS 0 /* crashes, failing disks, copies and restored backups, in all */
#endif
#ifndef FAILING
#define FAILING 15 /* the nodes that may have them, as a mask */
#endif
#ifndef FIRST_LEADER
#define FIRST_LEADER 0 /* 3 begins with a leader that has no seat */
#endif
#ifndef OVERLAP
#define OVERLAP 1 /* with 0, an election is won or given up before anything else happens */
#endif

/* -DWITHOUT=NAME switches one rule off. The numbers in the comments are those of the docs. */
#define SECOND_VOTER 1     /* 2: a reply waits for two voters */
#define SAVED_TERM 2       /* 2: which have saved the term */
#define TWO_VOTES 3        /* 3: a term opens with two votes */
#define ONE_VOTE_A_TERM 4  /* 3: a node votes once in a term */
#define STOP_ON_VOTING 5   /* 3: and then acknowledges nothing in an older one */
#define SAVED_VOTE 6       /* 3: and saves its vote before it answers */
#define CATCHING_UP 7      /* 3: the winner catches up from whichever is furthest */
#define CRASH_FORGETS 8    /* 4: a vote after a crash counts only if all three answer */
#define MATCHING_MARK 9    /* 5: the mark of a clean stop counts only if exactly that was loaded */
#define ERASED_MARK 10     /* 5: and is erased */
#define NEW_TERM 11        /* 6: a primary that restarts has to win a term */
#define OWN_TERM_ONLY 12   /* 6: a leader that hears of a newer term does not lead that one */
#define NO_WAY_BACK 13     /* 7: no node syncs from a term older than its vote */
#define JOINT_WRITES 14    /* 8: while a seat moves, a write needs two of the old three too */
#define JOINT_VOTES 15     /* 8: and a promotion two of the new three */
#define SAVED_CHANGE 16    /* 8: a change begins only when a quorum has saved the last */
#define HELD_WRITES 17     /* 8: and holds what was written before it */
#define NEWEST_VOTERS 18   /* 8: a candidate counts by the newest voters that it is told of */
#define NEW_ID 19          /* 10: a copy takes a new id */
#define DISK_FORGETS 20    /* 11: a vote that is not saved counts only if all three answer */
/* These are limits of the promise, not rules. */
#define ONE_FAULT 21       /* at most one voter has crashed and not caught up, or cannot save */
#define QUIET_RESTORE 22   /* a backup is not restored while a deposed leader or a candidate is cut off */
#define UNMARKED_BACKUP 23 /* a backup does not hold the mark of a clean stop */
#ifndef WITHOUT
#define WITHOUT 0
#endif
#define RULE(name) (WITHOUT != name)

/* -DREACH=CONDITION fails where the condition holds, to show that the model gets there. */
#ifndef REACH
#define REACH false
#endif
#define WRITE_SURVIVES_FAILOVER (is_acknowledged && write_term > 1 && (opened_terms >> (write_term + 1)))
#define WRITE_AFTER_SEAT_MOVED (is_acknowledged && seated != FIRST_VOTERS && seated != ALL && opened_terms > BIT(1))
#define WRITE_AFTER_RECOVERY (is_acknowledged && write_term > 1 && faults == FAULTS && !FAULTY)

/* Sets of nodes, or of their ids, are masks. */
#define SPARE 3
#define FIRST_VOTERS 7
#define ALL 15
#define BIT(n) (1 << (n))
#define SIZE(mask) (((mask) & 1) + ((mask) >> 1 & 1) + ((mask) >> 2 & 1) + ((mask) >> 3 & 1))
#define ID(n) BIT((FAULTS && n == SPARE -> spare_id : n))
#define IDS_WHERE(test) ((test(0)) * ID(0) | (test(1)) * ID(1) | (test(2)) * ID(2) | (test(3)) * ID(3))

/* voter_set. The old three and the new three are the same unless a seat is moving. A newer set is a greater number. */
#define VOTER_SET(term, revision, old, new) ((term) << 12 | (revision) << 8 | (old) << 4 | (new))
#define TERM(set) ((set) >> 12)
#define REVISION(set) ((set) >> 8 & 15)
#define OLD(set) ((set) >> 4 & 15)
#define NEW(set) ((set) & 15)
#define FIRST_SET VOTER_SET(1, 0, FIRST_VOTERS, FIRST_VOTERS)

/* position. A later one is a greater number, and 0 is that of an empty node. */
#define POSITION(term, has_write) (2 * (term) + (has_write))
#define HAS_WRITE(position) ((position) & 1)

#define MAX(a, b) ((a) > (b) -> (a) : (b))

typedef Node {
    short voters = FIRST_SET, saved_voters = FIRST_SET;
    byte voted_term = 1, saved_voted_term = 1;
    byte position = POSITION(1, 0);
    byte mark;       /* the position that a clean stop left in the state file, or 0 */
    byte changed_at; /* a leader's position when it last changed the voters */
    byte asked_term; /* a candidate's; 0 on other nodes */
    byte goal;       /* the furthest position that a candidate has been told of */
    unsigned votes : 4;
    unsigned full_votes : 4;
    bool leads, may_lack_writes, cannot_save
}

Node node[4];
byte spare_id = SPARE;

/* What only the checks and the bounds know. */
byte moves, faults;
byte seated = FIRST_VOTERS; /* the last agreed voters, and those that have been offered a seat since */
byte highest_term = 1, opened_terms = BIT(1);
byte newest_term_without_write = 1;
byte write_term; /* 0 until the write is made */
byte writer;     /* while it may yet acknowledge the write */
bool is_acknowledged;

/* The fault budget. Pauses, partitions, clean stops and faults of nodes without a seat do not count against it. */
#define IS_FAULTY(n) (node[n].may_lack_writes || node[n].cannot_save)
#define FAULTY IDS_WHERE(IS_FAULTY)
#define IS_IN_BUDGET(faulty, seats) (!RULE(ONE_FAULT) || SIZE((faulty) & (seats)) <= 1)
#define MAY_FAIL(n) (faults < FAULTS && (FAILING & BIT(n)) && IS_FREE(me) && IS_IN_BUDGET(FAULTY | ID(n), seated))

#define IS_CANDIDATE(n) (node[n].asked_term > 0)
#define IS_FREE(n) (OVERLAP || !IS_CANDIDATE(n))
#define OWN_TERM TERM(node[me].voters)

inline check() {
    assert(!is_acknowledged || newest_term_without_write <= write_term);
    assert(!(REACH))
}

/* state_saver.c */
inline save(n) {
    if
    :: !node[n].cannot_save -> node[n].saved_voters = node[n].voters; node[n].saved_voted_term = node[n].voted_term
    :: else
    fi
}

inline end_election(n) {
    node[n].asked_term = 0; node[n].goal = 0; node[n].votes = 0; node[n].full_votes = 0
}

inline step_down(n) {
    node[n].leads = false; node[n].changed_at = 0
}

/* vote_state_learn. A candidate whose term is overtaken has to ask again. */
inline learn(n, set) {
    node[n].voters = MAX(node[n].voters, set);
    node[n].voted_term = MAX(node[n].voted_term, TERM(node[n].voters));
    if
    :: node[n].voted_term >= node[n].asked_term -> end_election(n)
    :: else
    fi
}

/* Elections: election.c and vote_handler.c. */

#define HAS_FULL_VOTE(n) (!(node[n].may_lack_writes && RULE(CRASH_FORGETS)) && \
                          !(node[n].cannot_save && RULE(DISK_FORGETS)))
#define MAY_ASK(term) (term <= highest_term + 1 && term > node[me].voted_term && term >= node[me].asked_term && \
                        HAS_OWN_ID(me))
#define GRANTS(n, term) (ID(n) != ID(me) && term > TERM(node[n].voters) && \
                         term >= node[n].voted_term + RULE(ONE_VOTE_A_TERM))
/* A copy that has yet to meet its original may vote. No primary lists it, so Sentinel does not promote it. */
#define HAS_OWN_ID(n) (ID(n) == BIT(n) || !RULE(NEW_ID))

/* Refusals let a candidate skip terms, up to one more than any node has voted in. */
inline get_vote(voter, term) {
    d_step {
        MAY_ASK(term) && GRANTS(voter, term) ->
        if
        :: node[me].asked_term != term -> step_down(me); end_election(me); node[me].asked_term = term
        :: else
        fi;

        step_down(voter); end_election(voter);
        learn(voter, node[me].voters);
        node[voter].voted_term = term;
        highest_term = MAX(highest_term, term);
        if
        :: RULE(SAVED_VOTE) -> save(voter)
        :: else
        fi;

        node[me].votes = node[me].votes | ID(voter);
        node[me].full_votes = node[me].full_votes | HAS_FULL_VOTE(voter) * ID(voter);
        node[me].goal = MAX(node[me].goal, node[voter].position);
        if
        :: RULE(NEWEST_VOTERS) -> learn(me, node[voter].voters); save(me)
        :: else
        fi
    }
}

/* voter_set_elects. A candidate votes for itself last. */
#define ELECTS(three) (SIZE((node[me].full_votes | HAS_FULL_VOTE(me) * ID(me)) & three) >= 1 + RULE(TWO_VOTES) || \
                       ((node[me].votes | ID(me)) & three) == three)

inline open_term() {
    d_step {
        IS_CANDIDATE(me) && ELECTS(OLD(node[me].voters)) && (ELECTS(NEW(node[me].voters)) || !RULE(JOINT_VOTES)) ->
        assert(!(opened_terms & BIT(node[me].asked_term)));
        opened_terms = opened_terms | BIT(node[me].asked_term);

        node[me].voted_term = node[me].asked_term;
        node[me].voters = VOTER_SET(node[me].asked_term, 0, OLD(node[me].voters), NEW(node[me].voters));
        node[me].position = MAX(node[me].position, node[me].goal * RULE(CATCHING_UP));
        node[me].position = POSITION(OWN_TERM, HAS_WRITE(node[me].position));
        node[me].changed_at = node[me].position;
        node[me].may_lack_writes = false;
        node[me].leads = true;
        end_election(me); save(me);

        newest_term_without_write = MAX(newest_term_without_write, OWN_TERM * !HAS_WRITE(node[me].position));
        check()
    }
}

/* Replication: admission.c and receiver.c. */

#define PROMISED_TERM (RULE(STOP_ON_VOTING) -> node[me].voted_term : OWN_TERM)

/* A voter set also travels without the data: at the start of a sync, and in any request for a vote or reply to one. */
inline hear_of_voters(peer) {
    d_step {
        node[me].voters < node[peer].voters && IS_FREE(me) ->
        if
        :: TERM(node[peer].voters) > OWN_TERM && RULE(OWN_TERM_ONLY) -> step_down(me)
        :: else
        fi;
        learn(me, node[peer].voters); save(me)
    }
}

inline follow(leader) {
    d_step {
        node[leader].leads && IS_FREE(me) &&
        (PROMISED_TERM <= TERM(node[leader].voters) || !RULE(NO_WAY_BACK)) &&
        (node[me].voters < node[leader].voters || !HAS_OWN_ID(me) ||
         node[me].position != node[leader].position || node[me].may_lack_writes) ->
        if
        :: me == SPARE && RULE(NEW_ID) -> spare_id = SPARE
        :: else
        fi;
        step_down(me);
        learn(me, node[leader].voters); save(me);
        node[me].position = node[leader].position;
        node[me].may_lack_writes = false
    }
}

/* Writes and seats: membership.c. */

/* A write of the highest term has no later leader to be lost by. */
inline write() {
    d_step {
        node[me].leads && !write_term && OWN_TERM < TERMS ->
        writer = me;
        write_term = OWN_TERM;
        node[me].position = POSITION(OWN_TERM, 1)
    }
}

/* is_in_this_term */
#define IS_IN_TERM(n) (HAS_OWN_ID(n) && (node[n].voted_term == OWN_TERM || !RULE(STOP_ON_VOTING)) && \
                       TERM((RULE(SAVED_TERM) -> node[n].saved_voters : node[n].voters)) == OWN_TERM)
#define HOLDS_WRITE(n) (IS_IN_TERM(n) && node[n].position == POSITION(OWN_TERM, 1))
#define HOLDS_CHANGE(n) (IS_IN_TERM(n) && (node[n].saved_voters == node[me].voters || !RULE(SAVED_CHANGE)) && \
                         (node[n].position >= node[me].changed_at || !RULE(HELD_WRITES)))
#define HOLDERS(test, three) SIZE(IDS_WHERE(test) & three(node[me].voters))

/* A leader closes its clients' connections when it steps down, so only the term of the write can acknowledge it. */
inline acknowledge() {
    d_step {
        node[me].leads && write_term == OWN_TERM && !is_acknowledged &&
        HOLDERS(HOLDS_WRITE, NEW) >= 1 + RULE(SECOND_VOTER) &&
        (HOLDERS(HOLDS_WRITE, OLD) >= 1 + RULE(SECOND_VOTER) || !RULE(JOINT_WRITES)) ->
        is_acknowledged = true;
        writer = 0;
        check()
    }
}

#define IS_AGREED (HOLDERS(HOLDS_CHANGE, OLD) >= 2 && HOLDERS(HOLDS_CHANGE, NEW) >= 2)
#define IS_MOVING (OLD(node[me].voters) != NEW(node[me].voters))

inline change_voters(old, new) {
    node[me].voters = VOTER_SET(OWN_TERM, REVISION(node[me].voters) + 1, old, new);
    node[me].changed_at = node[me].position;
    save(me)
}

/* Any voter may seem to be gone, and a leader that cannot save gives up its own seat. Nodes 1 and 2 begin alike, so the
 * first to leave need never be 2. */
inline begin_move(leaving) {
    d_step {
        node[me].leads && moves < MOVES && !IS_MOVING && (NEW(node[me].voters) & BIT(leaving)) && spare_id == SPARE &&
        (moves || leaving != 2) && IS_IN_BUDGET(FAULTY, ALL) && IS_AGREED ->
        moves++;
        seated = ALL;
        change_voters(NEW(node[me].voters), ALL - BIT(leaving))
    }
}

inline finish_move() {
    d_step {
        node[me].leads && IS_MOVING && IS_AGREED -> change_voters(NEW(node[me].voters), NEW(node[me].voters))
    }
}

/* From here on, a fault of the node that has left no longer counts. */
#define KNOWS_NEWER_VOTERS(n) (node[n].voters > node[me].voters)
inline note_move_agreed() {
    d_step {
        node[me].leads && seated == ALL && !IS_MOVING && IS_AGREED && !IDS_WHERE(KNOWS_NEWER_VOTERS) ->
        seated = NEW(node[me].voters)
    }
}

/* Restarts and faults: failover_restore and use_clean_stop. */

inline restart(loaded) {
    node[me].voters = node[me].saved_voters;
    node[me].voted_term = node[me].saved_voted_term;
    node[me].position = loaded;
    node[me].may_lack_writes = !node[me].mark || (node[me].mark != node[me].position && RULE(MATCHING_MARK));
    node[me].mark = node[me].mark * !RULE(ERASED_MARK);
    end_election(me);
    if
    :: RULE(NEW_TERM) -> step_down(me)
    :: else
    fi
}

/* With every rule in force, this changes only a leader or a candidate. */
inline stop_cleanly() {
    d_step {
        !IS_FAULTY(me) && (node[me].leads || IS_CANDIDATE(me) || !RULE(ERASED_MARK)) ->
        node[me].mark = node[me].position; restart(node[me].position)
    }
}

/* As with `save ""`. */
inline stop_without_saving_data() {
    d_step {
        !IS_FAULTY(me) && MAY_FAIL(me) -> faults++; node[me].mark = node[me].position; restart(0)
    }
}

/* A full sync that is cut short leaves a node in the same state as a crash that loses the data. */
inline crash(loaded) {
    d_step { MAY_FAIL(me) -> faults++; restart(loaded) }
}

inline break_disk() {
    d_step { !node[me].cannot_save && MAY_FAIL(me) -> faults++; node[me].cannot_save = true }
}

inline mend_disk() {
    d_step { node[me].cannot_save -> node[me].cannot_save = false; save(me) }
}

/* The spare starts from a copy of a voter's directory, while that voter runs on. Its own id must be unused so far,
 * since that stands for the new id that it is to take. */
inline copy(original) {
    d_step {
        me == SPARE && me != FIRST_LEADER && node[me].voted_term == 1 && !IS_CANDIDATE(me) && !moves &&
        MAY_FAIL(original) ->
        faults++;
        spare_id = original;
        node[me].saved_voters = node[original].saved_voters;
        node[me].saved_voted_term = node[original].saved_voted_term;
        restart(node[original].position)
    }
}

/* The node goes back to its first state, and so forgets even its votes. A copy whose original cannot be reached is the
 * same to the others. This is a fault, so a node that is cut off in the middle of a failover would be a second. */
#define IS_CUT_OFF(n) (n != me && (IS_CANDIDATE(n) || (node[n].leads && node[n].voted_term < node[me].voted_term)))
inline restore_backup() {
    d_step {
        MAY_FAIL(me) && (!IDS_WHERE(IS_CUT_OFF) || !RULE(QUIET_RESTORE)) ->
        faults++;
        node[me].saved_voters = FIRST_SET;
        node[me].saved_voted_term = 1;
        node[me].mark = POSITION(1, 0) * !RULE(UNMARKED_BACKUP);
        restart(POSITION(1, 0))
    }
}

#define HAS_TURN (IS_CANDIDATE(me) || (IS_FREE(0) && IS_FREE(1) && IS_FREE(2) && IS_FREE(3)))

/* The search ends where the write can no longer be acknowledged. The runs without a write have the same elections. */
#define IS_WORTH_SEARCHING (!write_term || is_acknowledged || \
                            (node[writer].leads && TERM(node[writer].voters) == write_term))

proctype own_steps(byte me) provided (HAS_TURN && IS_WORTH_SEARCHING) {
    do
    :: write()
    :: acknowledge()
    :: open_term()
    :: stop_cleanly()
#if MOVES
    :: begin_move(me)
    :: finish_move()
    :: note_move_agreed()
#endif
#if FAULTS
    :: stop_without_saving_data()
    :: crash(0)
    :: crash(node[me].position)
#if !RULE(ERASED_MARK)
    :: crash(node[me].mark)
#endif
    :: break_disk()
    :: mend_disk()
    :: restore_backup()
#endif
    od
}

proctype steps_with_peer(byte me, peer) provided (HAS_TURN && IS_WORTH_SEARCHING) {
    do
    :: follow(peer)
    :: hear_of_voters(peer)
    :: get_vote(peer, 2)
#if TERMS >= 3
    :: get_vote(peer, 3)
#endif
#if TERMS == 4
    :: get_vote(peer, 4)
#elif TERMS > 4
#error "TERMS is at most 4"
#endif
#if MOVES
    :: begin_move(peer)
#endif
#if FAULTS && NODES > SPARE
    :: copy(peer)
#endif
    od
}

init {
    byte pair;
    atomic {
        node[FIRST_LEADER].leads = true;
        node[FIRST_LEADER].changed_at = POSITION(1, 0);
        for (pair : 0 .. NODES * NODES - 1) {
            if
            :: pair / NODES == pair % NODES -> run own_steps(pair / NODES)
            :: else -> run steps_with_peer(pair / NODES, pair % NODES)
            fi
        }
    }
}
