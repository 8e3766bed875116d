/* The memory account against the allocator's own count, to the byte.
 *
 * The process also holds the simulation, and the node's fixed parts. So the test lets go of one part of the node at a
 * time, and compares what the allocator gets back with what the account had for it. */
#include "tests/sim/cluster.h"
#include "tests/sim/workload.h"

#ifdef LAPSE_JEMALLOC
#include <jemalloc/jemalloc.h>

static uint64_t thread_figure(const char *name) {
    uint64_t bytes;
    EXPECT(mallctl(name, &bytes, &(size_t){sizeof bytes}, NULL, 0) == 0);
    return bytes;
}

static uint64_t allocated_bytes(void) {
    return thread_figure("thread.allocated") - thread_figure("thread.deallocated");
}
#else
/* The sanitizer knows the size that was asked for, and the account has the size class. */
/* NOLINTBEGIN(bugprone-reserved-identifier) */
size_t __sanitizer_get_allocated_size(const volatile void *block);
int __sanitizer_install_malloc_and_free_hooks(void (*)(const volatile void *, size_t), void (*)(const volatile void *));
/* NOLINTEND(bugprone-reserved-identifier) */

static _Thread_local uint64_t hooked_bytes;

static void on_malloc(const volatile void *block, size_t size) {
    (void)block;
    hooked_bytes += memory_footprint(size);
}

static void on_free(const volatile void *block) {
    hooked_bytes -= memory_footprint(__sanitizer_get_allocated_size(block));
}

static uint64_t allocated_bytes(void) {
    static int hooks;
    if (!hooks) hooks = __sanitizer_install_malloc_and_free_hooks(on_malloc, on_free);
    return hooked_bytes;
}
#endif

enum { ROUNDS = 4, MOST_COMMANDS = 1500 };

/* Of the scripts only the sources count: the Lua heap has an allocator of its own. */
static uint64_t unaccounted_bytes(const node *node) {
    const memory_account *account = &node->account;
    return allocated_bytes() - account->data.bytes - account->clients.bytes - account->links.bytes -
           node->store->scripts.meter.bytes - node->store->libraries.meter.bytes - node->insight.host.memory.bytes;
}

/* Letting go of a compiled function or script could make Lua allocate. */
static void keep_compiled(void *context, int compiled) { (void)context, (void)compiled; }

static void expect_true_account(node *node) {
    node->store->libraries.hooks.forget = keep_compiled;
    node->store->scripts.dropping = NULL;
    uint64_t before = unaccounted_bytes(node);
    for (int i = 0; i < node->store->database_count; i++) store_flush(node->store, i);
    store_flush_scripts(node->store);
    store_flush_libraries(node->store);
    store_commit(node->store);
    ck_assert_int_eq((int64_t)(unaccounted_bytes(node) - before), 0);
    ck_assert_uint_eq(node->account.data.bytes, 0);
}

START_TEST(the_account_is_what_is_really_allocated) {
    generator random = SEEDED_GENERATOR;
    cluster *c = cluster_start(.replicas = 1, .seed = random_next(&random),
                               .flags = _i % 2 ? "--script-max-memory 2mb"
                                               : "--script-max-memory 2mb --maxmemory 3mb --lru-exact yes "
                                                 "--maxmemory-policy allkeys-lru");
    buffer lines = {0};
    for (int round = 0; round < ROUNDS; round++) {
        for (uint64_t left = 100 + random_below(&random, MOST_COMMANDS); left; left--) {
            buffer_clear(&lines);
            workload_append(&lines, &random);
            cluster_run(c, PRIMARY, "%s", buffer_text(&lines));
        }
        cluster_settle(c);
        if (round + 1 == ROUNDS) expect_true_account(cluster_node(c, REPLICA(0)));
        expect_true_account(cluster_node(c, PRIMARY));
    }
    buffer_free(&lines);
    cluster_stop(c);
}
END_TEST

/* Nothing is left over that the account never knew of. The first run has the libraries set themselves up. */
START_TEST(a_stopped_cluster_has_given_everything_back) {
    uint64_t before = 0;
    for (int run = 0; run < 2; run++) {
        generator random = SEEDED_GENERATOR;
        before = allocated_bytes();
        cluster *c = cluster_start(.replicas = 1, .flags = "--script-max-memory 2mb");
        buffer lines = {0};
        for (int i = 0; i < MOST_COMMANDS / 3; i++) workload_append(&lines, &random);
        cluster_run(c, PRIMARY, "%s", buffer_text(&lines));
        buffer_free(&lines);
        cluster_stop(c);
    }
    ck_assert_int_eq((int64_t)(allocated_bytes() - before), 0);
}
END_TEST

SEEDED_SUITE("cluster/account", 4, the_account_is_what_is_really_allocated, a_stopped_cluster_has_given_everything_back)
