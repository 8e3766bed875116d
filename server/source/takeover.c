#include "server/source/takeover.h"

#include <stdio.h>

#include "common/number.h"
#include "replication/handshake.h"
#include "server/clients/clients.h"

enum {
    DEFAULT_TIMEOUT_MS = 5000,
    LONGEST_TIMEOUT_MS = 3600 * 1000,
    RELEASE_TIMEOUT_MS = 3000,
    REDIAL_MS = 100,
    /* The source is paused once a check has taken no longer than this, or after so many. */
    CAUGHT_UP_MS = 10,
    MOST_CHECKS = 8,
};

#define QUEUE(takeover, ...) queue(takeover, (const char *const[]){__VA_ARGS__, NULL})

static failover *failover_of(const takeover *takeover) { return takeover->follower->failover; }

static int64_t now_ms(const takeover *takeover) { return failover_of(takeover)->clock->local_ms; }

void takeover_init(takeover *takeover, follower *follower) {
    *takeover = (struct takeover){follower};
    list_init(&takeover->callers);
}

static void queue(takeover *takeover, const char *const *texts) {
    slice words[4];
    size_t count = 0;
    for (; texts[count]; count++) words[count] = slice_of(texts[count]);
    handshake_queue_command(&takeover->link, words, count);
    takeover->replies.awaited++;
}

static const char *number_text(char digits[static INTEGER_TEXT_BYTES], int64_t number) {
    snprintf(digits, INTEGER_TEXT_BYTES, "%" PRId64, number);
    return digits;
}

static void enter(takeover *takeover, takeover_stage stage) {
    takeover->stage = stage;
    takeover->stage_began_ms = now_ms(takeover);
    takeover->replies = (source_replies){0};
}

static void dial(takeover *takeover) {
    const failover *failover = failover_of(takeover);
    const replication_host *host = &failover->stream->host;
    link_close(&takeover->link);
    link_open(&takeover->link, failover->host.dial(failover->host.context, &takeover->source), SOURCE_REPLY_LIMIT_BYTES,
              host->meter);
    takeover->dialled_ms = now_ms(takeover);
    bool sends_auth = handshake_queue_auth(&takeover->link, &host->options->user, &host->options->password);
    takeover->replies = (source_replies){.awaited = sends_auth, .awaits_auth = sends_auth};
}

static void print_command(const takeover *takeover, const char *command, buffer *text) {
    buffer_print(text, "redis-cli -h %s -p %d %s", takeover->source.host, takeover->source.port, command);
}

static void describe_source(const takeover *takeover, bool has_answered, buffer *text) {
    if (takeover->may_have_demoted && !(has_answered && takeover->replies.is_primary)) {
        buffer_print(text, ". The source may still be read-only. To make it writable, run: ");
        print_command(takeover, "REPLICAOF NO ONE; ", text);
        print_command(takeover, "CLIENT UNPAUSE", text);
    } else if (takeover->may_have_paused && !has_answered) {
        buffer_print(text, ". The source's writes may be paused until the timeout. To end that, run: ");
        print_command(takeover, "CLIENT UNPAUSE", text);
    } else if (!takeover->is_source_replica) {
        buffer_print(text, ". The source is still the primary");
    }
}

/* `has_answered` is false if the source has left the release unanswered. */
static void finish(takeover *takeover, bool has_answered) {
    buffer error = {0};
    if (*takeover->problem) {
        buffer_print(&error, "ERR The takeover has failed: %s", takeover->problem);
        describe_source(takeover, has_answered, &error);
        log_write(failover_of(takeover)->logger, LOG_WARNING, "%s", buffer_text(&error) + strlen("ERR "));
    }
    list_each (each, &takeover->callers, client, wait.node) {
        reply *reply = blocking_take_reply(each);
        if (reply && error.length) reply_error(reply, "%s", buffer_text(&error));
        if (reply && !error.length) reply_ok(reply);
        blocking_end(each);
    }
    buffer_free(&error);
    link_close(&takeover->link);
    takeover->stage = NO_TAKEOVER;
}

void takeover_free(takeover *takeover) {
    if (takeover_is_running(takeover)) finish(takeover, false);
}

/* Releasing. */

/* The INFO shows whether the source is a primary again. */
static void queue_release(takeover *takeover) {
    if (*takeover->problem && takeover->may_have_demoted) QUEUE(takeover, "REPLICAOF", "NO", "ONE");
    QUEUE(takeover, "CLIENT", "UNPAUSE");
    QUEUE(takeover, "INFO", "replication");
}

/* A connection that this end has lost may still bring the source the transaction, so the new one closes that first. */
static void redial(takeover *takeover) {
    char digits[INTEGER_TEXT_BYTES];
    dial(takeover);
    takeover->is_looking = true;
    QUEUE(takeover, "CLIENT", "KILL", "ID", number_text(digits, takeover->source_client_id));
    QUEUE(takeover, "INFO", "replication");
}

/* Another node may have taken over since the first connection ended. */
static void release_if_demoted(takeover *takeover) {
    const source_replies *replies = &takeover->replies;
    takeover->is_looking = false;
    if (*replies->error) {
        finish(takeover, false);
        return;
    }
    takeover->may_have_demoted = !replies->is_primary && endpoint_equals(&replies->primary, &takeover->own);
    takeover->is_source_replica = !replies->is_primary && !takeover->may_have_demoted;
    queue_release(takeover);
}

/* Replies that are still to come are counted on, since the connection keeps them in order. */
static void release(takeover *takeover) {
    takeover->stage = RELEASING;
    takeover->deadline_ms = now_ms(takeover) + RELEASE_TIMEOUT_MS;
    queue_release(takeover);
}

static void fail(takeover *takeover, const char *format, ...) PRINTF_LIKE(2);
static void fail(takeover *takeover, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(takeover->problem, sizeof takeover->problem, format, arguments);
    va_end(arguments);
    takeover->replies.is_primary = false;
    if (takeover->stage == CHECKING)
        finish(takeover, true);
    else
        release(takeover);
}

static void run_release(takeover *takeover, bool is_broken) {
    if (!takeover->replies.awaited && takeover->is_looking) {
        release_if_demoted(takeover);
    } else if (!takeover->replies.awaited) {
        finish(takeover, true);
    } else if (now_ms(takeover) >= takeover->deadline_ms) {
        finish(takeover, false);
    } else if (is_broken && now_ms(takeover) >= takeover->dialled_ms + REDIAL_MS) {
        redial(takeover);
    }
}

/* The stages before that. */

/* The count of subscribers is the latest integer, and the first check takes the connection's id in its place. */
static void check(takeover *takeover) {
    if (takeover->checks++) {
        enter(takeover, CHECKING);
        QUEUE(takeover, "PUBSUB", "NUMSUB", "__sentinel__:hello");
    } else {
        QUEUE(takeover, "CLIENT", "ID");
        QUEUE(takeover, "CLIENT", "SETNAME", TAKEOVER_CLIENT_NAME);
        QUEUE(takeover, "CLIENT", "LIST", "TYPE", "normal");
    }
    QUEUE(takeover, "INFO", "replication");
}

static void pause_source(takeover *takeover) {
    char digits[INTEGER_TEXT_BYTES];
    enter(takeover, PAUSING);
    takeover->may_have_paused = true;
    takeover->paused_ms = now_ms(takeover);
    QUEUE(takeover, "CLIENT", "PAUSE", number_text(digits, takeover->deadline_ms - now_ms(takeover)), "WRITE");
    QUEUE(takeover, "INFO", "replication");
}

/* Lapse refuses to sync the source, which so keeps its data, and names this node to whoever asks for its primary. */
static void demote_source(takeover *takeover) {
    takeover->own = failover_own_address(failover_of(takeover), takeover->link.transport);
    char digits[INTEGER_TEXT_BYTES];
    enter(takeover, DEMOTING);
    takeover->may_have_demoted = true;
    QUEUE(takeover, "MULTI");
    QUEUE(takeover, "INFO", "replication");
    QUEUE(takeover, "REPLICAOF", takeover->own.host, number_text(digits, takeover->own.port));
    QUEUE(takeover, "INFO", "replication");
    QUEUE(takeover, "EXEC");
}

static void lead(takeover *takeover) {
    failover *failover = failover_of(takeover);
    log_write(failover->logger, LOG_NOTICE,
              "Taking over from %s at its offset %" PRIu64 ", after %" PRId64 " ms without writes",
              endpoint_named(&takeover->source).text, takeover->replies.position.offset,
              now_ms(takeover) - takeover->paused_ms);
    failover_obey(failover, &(role_order){.is_forced = true});
    release(takeover);
}

/* Returns NULL, or why the stage's replies rule a takeover out. */
static const char *find_obstacle(const takeover *takeover) {
    const source_replies *replies = &takeover->replies;
    if (takeover->stage == DEMOTING && (replies->is_primary || !replies->is_read_only))
        return "the source would take writes as a replica. Set replica-read-only to yes there";
    if (replies->takeovers > 1)
        return "another takeover is in progress: see the clients named " TAKEOVER_CLIENT_NAME " on the source";
    if (takeover->stage == CHECKING && takeover->checks > 1 && replies->integer)
        return "Sentinels watch the source, and would fail it over. Run SENTINEL REMOVE on each first";
    if (strcmp(replies->position.id, takeover->follower->position.id) != 0)
        return "the source has another replication id than the one that this node follows";
    return NULL;
}

/* Another node may lead by now, so the source must not be made writable. */
static void refuse_replica(takeover *takeover) {
    takeover->is_source_replica = true;
    takeover->may_have_demoted = false;
    if (takeover->stage == DEMOTING)
        fail(takeover,
             "the source became a replica meanwhile. It stays read-only, but now names this node as its primary");
    else
        fail(takeover, "the source is a replica itself");
}

static void enter_next_stage(takeover *takeover) {
    bool is_close = now_ms(takeover) - takeover->stage_began_ms <= CAUGHT_UP_MS || takeover->checks >= MOST_CHECKS;
    if (takeover->stage == CHECKING && takeover->checks == 1) takeover->source_client_id = takeover->replies.integer;
    if (takeover->stage == DEMOTING)
        lead(takeover);
    else if (takeover->stage == PAUSING)
        demote_source(takeover);
    else if (takeover->checks > 1 && is_close)
        pause_source(takeover);
    else
        check(takeover);
}

/* Once the source is demoted its link may end, which does no harm if all has come. */
static void run_stage(takeover *takeover, bool is_broken) {
    const follower *follower = takeover->follower;
    const source_replies *replies = &takeover->replies;
    const receiver *receiver = failover_of(takeover)->receiver;
    const char *obstacle = replies->awaited ? NULL : find_obstacle(takeover);
    bool may_go_on = follower_is_following(follower) || (takeover->stage == DEMOTING && receiver &&
                                                         !receiver->has_given_up && follower->data->dataset.is_whole);
    bool has_caught_up = !replies->awaited && follower->position.offset >= replies->position.offset;
    if (*replies->error)
        fail(takeover, "the source answered %s", replies->error);
    else if (!replies->awaited && !replies->was_primary)
        refuse_replica(takeover);
    else if (*failover_of(takeover)->host.is_stopping)
        fail(takeover, "this node is stopping");
    else if (!may_go_on || (!replies->awaited && !has_caught_up && !follower_is_following(follower)))
        fail(takeover, "the link to the source has ended: %s", receiver ? receiver->problem : "");
    else if (obstacle)
        fail(takeover, "%s", obstacle);
    else if (is_broken && !(takeover->stage == DEMOTING && !replies->awaited))
        fail(takeover, "the connection to the source has failed: %s", takeover->link.ended);
    else if (now_ms(takeover) >= takeover->deadline_ms)
        fail(takeover, replies->awaited ? "the source did not answer in time" : "this node did not catch up in time");
    else if (has_caught_up)
        enter_next_stage(takeover);
}

void takeover_receive(takeover *takeover) {
    if (!takeover_is_running(takeover)) return;
    frame_link *link = &takeover->link;
    if (!source_replies_take(&takeover->replies, link)) {
        link_close(link);
        snprintf(link->ended, sizeof link->ended, "a reply is malformed");
    }
    if (takeover->stage == RELEASING)
        run_release(takeover, *link->ended && takeover->replies.awaited);
    else
        run_stage(takeover, *link->ended);
}

int64_t takeover_send(takeover *takeover) {
    if (!takeover_is_running(takeover)) return NEVER;
    if (*takeover->link.ended) return now_ms(takeover) + REDIAL_MS / 10;
    link_flush(&takeover->link);
    return takeover->deadline_ms;
}

/* The command. */

static bool read_timeout(call *call, int64_t *timeout_ms) {
    *timeout_ms = DEFAULT_TIMEOUT_MS;
    if (call->count == 2) return true;
    if (call->count != 4 || !slice_is(call->args[2], "timeout")) {
        call_syntax_error(call);
        return false;
    }
    if (!call_integer(call, call->args[3], timeout_ms)) return false;
    if (*timeout_ms > 0 && *timeout_ms <= LONGEST_TIMEOUT_MS) return true;
    reply_error(call->reply, "ERR TAKEOVER timeout must be from 1 to %d milliseconds", LONGEST_TIMEOUT_MS);
    return false;
}

static const char *find_refusal(const takeover *takeover) {
    const failover *failover = failover_of(takeover);
    if (takeover_is_running(takeover)) return "A takeover is already in progress";
    if (!failover->receiver || !failover->receiver->is_redis) return "This node does not follow a Redis or Valkey";
    if (!follower_is_following(takeover->follower))
        return "This node is not in sync with its source. See source_state and source_error in INFO replication";
    return *failover->host.disk_refusal ? "This node would refuse writes, since it cannot write its files" : NULL;
}

void takeover_command(takeover *takeover, call *call) {
    static const wait_kind for_takeover = {.outlasts_input = true};
    int64_t timeout_ms;
    if (!read_timeout(call, &timeout_ms)) return;
    const char *refusal = find_refusal(takeover);
    if (refusal) {
        reply_error(call->reply, "ERR %s", refusal);
        return;
    }
    takeover_init(takeover, takeover->follower);
    takeover->source = failover_of(takeover)->primary;
    takeover->deadline_ms = now_ms(takeover) + timeout_ms;
    enter(takeover, CHECKING);
    dial(takeover);
    check(takeover);
    list_append(&takeover->callers, &blocking_begin_call(call, &for_takeover, takeover, 0)->wait.node);
}
