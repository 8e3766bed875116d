#include "server/node/startup.h"

#include "server/config/user_lines.h"
#include "server/node/node.h"

enum { SLICE_US = 1000 };

static bool continues_history(const recovery *recovery) {
    return recovery->source == FROM_SNAPSHOT || recovery->source == FROM_LOG;
}

/* What a node saved as a primary may hold writes that were lost in a failover. As after REPLICAOF, it is not served
 * until the new primary has vouched for it. Nor is a file of unknown age, whose keys may have died. Imported keys count
 * as changes, since no file of Lapse's has them. */
static void finish(node *node) {
    startup *startup = &node->startup;
    receiver *receiver = node->role.receiver;
    startup->is_over = true;
    if (continues_history(&startup->recovery)) {
        node->store->counters = startup->counters;
        if (receiver) {
            const clock_bookmark *written = &startup->recovery.written;
            node->stream->is_unvouched = written->is_primary;
            receiver->has_followed = !written->is_primary && clock_can_tell_time_since(&node->clock, written);
        } else {
            role_start_history(node);
            repl_stream_record_for_a_while(node->stream);
        }
    }
    role_guard_data(node);
    if (node->has_files) persist_start(node->persist, &startup->recovery);
    if (startup->has_order) role_obey(node, &startup->order);
    failover_start(node);
}

void startup_defer(node *node, const role_order *order) {
    node->startup.has_order = true;
    node->startup.order = *order;
    node->settings->node.primary = order->primary;
}

static void follow_recovery(node *node) {
    if (node->startup.recovery.state == LOAD_DONE) finish(node);
    if (node->startup.recovery.state == LOAD_FAILED) node_stop(node, STOP_WITHOUT_SAVING);
}

void startup_begin(node *node) {
    startup *startup = &node->startup;
    recovery *recovery = &startup->recovery;
    startup->counters = node->store->counters;
    const char *directory = node->host.directory;
    bool is_renamed = dispatcher_rename(node->dispatcher, config_renamings(node->settings->config), &recovery->problem);
    node->has_files =
        is_renamed && directory && files_open(&node->files, &node->settings->files, directory, &recovery->problem);
    bool is_claimed = node->has_files && persist_claim(node->persist, &node->files, &recovery->problem) &&
                      failover_restore(node, &recovery->problem);
    role_start(node);
    if (is_claimed)
        recovery_begin(recovery, &node->files, node->stream, node->store);
    else
        recovery->state = directory || !is_renamed ? LOAD_FAILED : LOAD_DONE;
    if (continues_history(recovery)) role_stop_writing(node);
    follow_recovery(node);
}

void startup_run(node *node) {
    if (node->is_stopping) return;
    recovery_step(&node->startup.recovery, node->clock.local_us + SLICE_US);
    follow_recovery(node);
}

const char *startup_problem(startup *startup) {
    return startup->recovery.state == LOAD_FAILED ? buffer_text(&startup->recovery.problem) : NULL;
}
