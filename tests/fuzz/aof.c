/* An append-only log of Redis's. The input is its manifest, and then the files `a` and `b`, with `@@` between them.
 * Without a manifest, `a` is the single file of Redis 6.
 *
 * A log is imported or refused in one line. Commands must work on what it leaves, and a replica must hold the same. */
#include <sys/stat.h>

#include "server/persist/redis_log.h"
#include "tests/fuzz/nodes.h"
#include "tests/fuzz/scratch.h"

#define MARK "@@"

static void write_files(slice input) {
    slice manifest = take_until(&input, SLICE(MARK)), first = take_until(&input, SLICE(MARK));
    if (!manifest.length) {
        scratch_write("log", first);
        return;
    }
    scratch_write("log.manifest", manifest);
    scratch_write("a", first);
    scratch_write("b", input);
}

void fuzz_try(slice input) {
    static const file_options options = {{"dump"}, {"log"}, {"."}, .imports_torn_log = true};
    cluster *cluster = nodes_start(1);
    scratch_enter();
    write_files(input);
    files files;
    buffer problem = {0};
    EXPECT(files_open(&files, &options, ".", &problem));
    redis_log *log = redis_log_find(&files, cluster_node(cluster, PRIMARY)->dispatcher, &(logger){0});
    import_state state = IMPORT_RUNNING;
    while (state == IMPORT_RUNNING) state = redis_log_step(log);
    EXPECT(redis_log_progress(log).read_bytes <= redis_log_progress(log).total_bytes);
    if (state == IMPORT_FAILED) ck_assert_msg(!strchr(redis_log_problem(log), '\n'), "The problem is not one line");
    redis_log_close(log);
    files_close(&files);
    scratch_leave();
    if (state == IMPORT_DONE) {
        nodes_exercise(cluster, PRIMARY);
        cluster_expect_same_data(cluster);
    }
    nodes_stop(cluster);
}

#define SET "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$1\r\n1\r\n"
#define EXPIRE "*3\r\n$9\r\nPEXPIREAT\r\n$1\r\nk\r\n$1\r\n5\r\n"
#define SELECT "*2\r\n$6\r\nSELECT\r\n$1\r\n1\r\n"
#define MULTI "*1\r\n$5\r\nMULTI\r\n"
#define EXEC "*1\r\n$4\r\nEXEC\r\n"
#define PREAMBLE "REDIS0009\0\1x\1y\xff\0\0\0\0\0\0\0\0"

void fuzz_prepare(void) {
    fuzz_offer_words(MARK " file seq type #TS:1\r\n " SET " " EXPIRE " " SELECT " " MULTI " " EXEC);
    fuzz_offer_seed(SLICE(MARK PREAMBLE SET MULTI SELECT SET EXEC MULTI EXPIRE));
    fuzz_offer_seed(
        SLICE("file a seq 1 type b\nfile c seq 1 type h\nfile \"b\" seq 2 type i startoffset 0\n" MARK PREAMBLE MARK
              "#TS:1\r\n" SET EXPIRE "*2\r\n$4\r\nIN"));
}
