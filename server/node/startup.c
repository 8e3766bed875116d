#include "server/node/startup.h"

#include "server/persist/state_file.h"

enum { SLICE_US = 1000 };

static bool continues_history(const recovery *recovery) {
    return recovery->source == FROM_SNAPSHOT || recovery->source == FROM_LOG;
}

void startup_begin(startup *startup, const file_options *options, const char *directory, bool stays_stopped) {
    recovery *recovery = &startup->recovery;
    files *files = &startup->files;
    startup->counters = startup->store->counters;
    startup->has_files = directory && files_open(files, options, directory, &recovery->problem);
    files->creates_no_lock = stays_stopped;
    bool is_claimed = startup->has_files && persist_claim(startup->persist, files, &recovery->problem);

    saved_state saved;
    bool has_state = is_claimed && state_file_exists(files);
    if (has_state && !state_file_read(files, &saved, &recovery->problem)) is_claimed = has_state = false;
    failover_restore(startup->failover, has_state ? &saved : NULL);

    if (is_claimed)
        recovery_begin(recovery, files, startup->failover->stream, startup->persist->host.clients->host.dispatcher,
                       startup->persist->host.options->keeps_log);
    else
        recovery->state = directory ? LOAD_FAILED : LOAD_DONE;
    if (continues_history(recovery)) failover_begin_recovery(startup->failover);
}

void startup_step(startup *startup) {
    recovery_step(&startup->recovery, startup->failover->clock->local_us + SLICE_US);
}

/* Imported keys count as changes, since no file of Lapse's has them. */
void startup_finish(startup *startup) {
    const recovery *recovery = &startup->recovery;
    if (continues_history(recovery)) startup->store->counters = startup->counters;
    failover_finish_loading(startup->failover, continues_history(recovery) ? &recovery->written : NULL);
    if (startup->has_files) persist_start(startup->persist, recovery);
}

void startup_free(startup *startup) {
    recovery_free(&startup->recovery);
    if (startup->has_files) files_close(&startup->files);
}

const char *startup_problem(startup *startup) {
    return startup->recovery.state == LOAD_FAILED ? buffer_text(&startup->recovery.problem) : NULL;
}
