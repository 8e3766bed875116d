/* Random scripts are killed at random moments, on a clock that moves a little whenever it is read. */
#include "server/commands/families.h"
#include "server/script/engine.h"
#include "tests/unit/server/store/fixture.h"

enum { KEY_COUNT = 8, ROUNDS = 20 };

/* Many statements meet a key of the wrong type, but none may be unknown. */
static const char prelude[] = "local words = {} for i = 1, 3500 do words[i] = i end "
                              "local function call(...) redis.acl_check_cmd(...) redis.pcall(...) end";

/* Each takes two numbers below KEY_COUNT. */
static const char *const statements[] = {
    "call('SET', %d, %d)",
    "call('SET', %d, ('x'):rep(300 * %d), 'PX', 5)",
    "call('APPEND', %d, %d)",
    "call('SETRANGE', %d, 100 * %d, 'spliced')",
    "call('INCRBY', %d, %d)",
    "call('SETBIT', %d, 10000 * %d, 1)",
    "call('BITFIELD', %d, 'INCRBY', 'i13', 100 * %d, 77)",
    "call('BITOP', 'XOR', %d, %d, 0)",
    "call('PFADD', %d, unpack(words, 1, 1 + 10 * %d ^ 3))",
    "call('PFMERGE', %d, %d)",
    "call('HSET', %d, %d, 'value', 'long', ('x'):rep(#words))",
    "call('HSET', %d, unpack(words, 1, 2 + 200 * %d))",
    "call('HINCRBY', %d, %d, 1)",
    "call('HDEL', %d, unpack(words, 1, 1 + 200 * %d))",
    "call('SADD', %d, unpack(words, 1, 1 + 100 * %d))",
    "call('SPOP', %d, 50 * %d)",
    "call('SMOVE', %d, %d, 1)",
    "call('SDIFFSTORE', %d, %d, 0)",
    "call('RPUSH', %d, unpack(words, 1, 1 + 50 * %d))",
    "call('LSET', %d, %d, ('x'):rep(9000))",
    "call('LTRIM', %d, %d, -5)",
    "call('LREM', %d, 0, %d)",
    "call('LMOVE', %d, %d, 'LEFT', 'RIGHT')",
    "call('SORT', %d, 'ALPHA', 'STORE', %d)",
    "call('ZADD', %d, unpack(words, 1, 2 + 100 * %d))",
    "call('ZINCRBY', %d, 2.5, %d)",
    "call('ZREMRANGEBYRANK', %d, %d, -9)",
    "call('ZPOPMAX', %d, %d)",
    "call('ZUNIONSTORE', %d, 2, %d, 0)",
    "call('PEXPIRE', %d, %d)",
    "call('PERSIST', %d) call('GETDEL', %d)",
    "call('DEL', %d, %d)",
    "call('RENAME', %d, %d)",
    "call('COPY', %d, %d, 'REPLACE')",
    "call('MOVE', %d, %d %% 3)",
    "call('SELECT', %d %% 3) call('GET', %d)",
    "call('SWAPDB', %d %% 3, %d %% 3)",
    "if %d == %d then call('FLUSHDB') end",
};

typedef struct rig {
    fixture *fixture;
    dispatcher *dispatcher;
    stats_hooks stats;
    availability_hooks availability;
    script_options options;
    cluster_clock clock;
    logger silent;
    script_engine *engine;
    session caller, killer;
    int64_t time_us;
    uint64_t changes_at_start, turns_until_kill;
} rig;

/* The step must be small: the cluster clock reads again for as long as two readings lie far apart. */
static int64_t read_time(void *context) { return ((rig *)context)->time_us += 200; }

static const char *refuse_nothing(const availability_hooks *hooks, unsigned flags) {
    (void)hooks, (void)flags;
    return NULL;
}

static void run_unmeasured(stats_hooks *stats, call *call) {
    (void)stats;
    dispatcher_execute(call);
}

static void ignore_error(stats_hooks *stats, const call *call, slice error) { (void)stats, (void)call, (void)error; }

static slice ask(rig *rig, session *session, const slice *args, size_t count) {
    session->reply.bytes.length = 0;
    known_command *known = dispatcher_find(rig->dispatcher, args, count);
    call call;
    call_init(&call, rig->dispatcher, session, known, args, count, FROM_CLIENT);
    dispatcher_handle(&call);
    return buffer_slice(&session->reply.bytes);
}

/* The turns count from the script's first write. */
static bool kill_in_time(void *context) {
    rig *rig = context;
    if (rig->fixture->store->counters.changes != rig->changes_at_start && --rig->turns_until_kill == 0)
        EXPECT_SLICE(ask(rig, &rig->killer, (slice[]){SLICE("SCRIPT"), SLICE("KILL")}, 2), SLICE("+OK\r\n"));
    return true;
}

static slice run_random_script(rig *rig, generator *random, bool is_endless) {
    buffer text = {0};
    buffer_print(&text, "%s repeat ", prelude);
    for (uint64_t left = 1 + random_below(random, 30); left; left--) {
        buffer_print(&text, statements[random_below(random, COUNT_OF(statements))],
                     (int)random_below(random, KEY_COUNT), (int)random_below(random, KEY_COUNT));
        buffer_append_byte(&text, '\n');
    }
    buffer_print(&text, "call('INCR', 'rounds') until %s return 1", is_endless ? "false" : "true");
    rig->changes_at_start = rig->fixture->store->counters.changes;
    rig->turns_until_kill = is_endless ? 1 + random_below(random, 12) : UINT64_MAX;
    slice answer = ask(rig, &rig->caller, (slice[]){SLICE("EVAL"), buffer_slice(&text), SLICE("0")}, 3);
    buffer_free(&text);
    return answer;
}

static void start(rig *rig, generator *random) {
    *rig = (struct rig){fixture_create(random, (store_options){0}), .options.busy_after_ms = 1};
    rig->stats = (stats_hooks){run_unmeasured, .note_error = ignore_error};
    rig->dispatcher = dispatcher_create(rig->fixture->store, NULL);
    rig->availability.refusal = refuse_nothing;
    rig->dispatcher->availability = &rig->availability;
    rig->dispatcher->stats = &rig->stats;
    register_data_commands(rig->dispatcher);
    session_init(&rig->caller, NULL);
    session_init(&rig->killer, NULL);
    clock_start(&rig->clock, (clock_source){read_time, read_time, rig});
    rig->engine = script_engine_create(
        (script_host){&rig->options, rig->dispatcher, &rig->clock, &rig->silent, kill_in_time, rig});
}

static void finish(rig *rig) {
    script_engine_destroy(rig->engine);
    buffer_free(&rig->caller.reply.bytes);
    buffer_free(&rig->killer.reply.bytes);
    dispatcher_destroy(rig->dispatcher);
    fixture_destroy(rig->fixture);
}

static void expect_script_error(rig *rig, slice command, slice script, slice start) {
    slice answer = ask(rig, &rig->caller, (slice[]){command, script, SLICE("0")}, 3);
    EXPECT_SLICE(slice_first(answer, start.length), start);
}

START_TEST(killed_script_leaves_the_data_as_it_was) {
    generator random = SEEDED_GENERATOR;
    rig rig;
    start(&rig, &random);
    store *store = rig.fixture->store;

    const slice killed = SLICE("-ERR Script killed");
    for (int round = 0; round < ROUNDS; round++) {
        EXPECT_SLICE(run_random_script(&rig, &random, false), SLICE(":1\r\n"));
        uint64_t before = store_digest(store);
        EXPECT_SLICE(slice_first(run_random_script(&rig, &random, true), killed.length), killed);
        EXPECT(store_digest(store) == before);
    }
    finish(&rig);
}
END_TEST

/* As from a file or a primary whose Lua had `goto`. */
START_TEST(stored_script_that_does_not_compile_fails_only_when_it_is_run) {
    generator random = SEEDED_GENERATOR;
    rig rig;
    start(&rig, &random);
    slice sha = SLICE("0123456789012345678901234567890123456789");
    EXPECT(store_load_script(rig.fixture->store, sha, SLICE("goto done ::done::"), true));
    expect_script_error(&rig, SLICE("EVALSHA"), sha, SLICE("-ERR Error compiling script"));
    finish(&rig);
}
END_TEST

/* The interpreter has to notice the alarm in loops that store nothing, which depends on how it was compiled. */
START_TEST(empty_loop_is_stopped_by_the_alarm) {
    generator random = SEEDED_GENERATOR;
    rig rig;
    start(&rig, &random);
    clock_start(&rig.clock, system_clock);
    rig.options = (script_options){.max_time_ms = 1};
    const char *const loops[] = {"while true do end", "local a = 1 while a do end", "for i = 1, 1 / 0 do end"};
    slice loop = slice_of(loops[random_below(&random, COUNT_OF(loops))]);
    expect_script_error(&rig, SLICE("EVAL"), loop, SLICE("-ERR Script ran for over"));
    finish(&rig);
}
END_TEST

SEEDED_SUITE("server/script/engine", 10, killed_script_leaves_the_data_as_it_was,
             stored_script_that_does_not_compile_fails_only_when_it_is_run, empty_loop_is_stopped_by_the_alarm)
