#include "tests/sim/plain_clients.h"

#include <stdlib.h>

enum { PATIENCE_MS = 3000, READ_FORMS = 5 /* the first ones */ };

/* Its lines, in which $ stands for the operation's number. The last line's reply is the result. */
typedef struct request_form {
    const char *lines;
    bool is_write;
    outcome outcome;
} request_form;

static const request_form forms[] = {
    {"LLEN log", false, SAW_LENGTH},
    {"LINDEX log -1", false, SAW_LAST},
    {"LINDEX log -1", false, SAW_LAST},
    {"MULTI\nLINDEX log -1\nEXEC", false, SAW_LAST},
    {"EVAL_RO \"return redis.call('LINDEX', KEYS[1], -1)\" 1 log", false, SAW_LAST},
    {"RPUSH log $", true, SAW_LENGTH},
    {"RPUSH log $", true, SAW_LENGTH},
    {"MULTI\nRPUSH log $\nEXEC", true, SAW_LENGTH},
    {"WATCH log\nMULTI\nRPUSH log $\nEXEC", true, SAW_LENGTH},
    {"EVAL \"return redis.call('RPUSH', KEYS[1], ARGV[1])\" 1 log $", true, SAW_LENGTH},
    /* These two are taken for writes, and change nothing. */
    {"EVAL \"return redis.call('LINDEX', KEYS[1], -1)\" 1 log", false, SAW_LAST},
    {"MULTI\nDEL absent\nLLEN log\nEXEC", false, SAW_LENGTH},
};

static int64_t now_ms(const plain_clients *clients) { return clients->cluster->network.now_us / 1000; }

static int below(plain_clients *clients, int bound) { return (int)random_below(&clients->random, (uint64_t)bound); }

static void hang_up(plain_client *client) {
    if (client->caller) caller_destroy(client->caller);
    client->caller = NULL;
    client->sent_count = client->answered_count = 0;
}

/* A write that cannot become safe holds up the reads behind it, and would hide what a deposed primary answers. So
 * some clients only read. */
static const request_form *choose_form(plain_clients *clients, const plain_client *client) {
    bool only_reads = client - clients->all >= clients->writer_count;
    return &forms[below(clients, only_reads ? READ_FORMS : COUNT_OF(forms))];
}

static void send_operation(plain_clients *clients, plain_client *client) {
    const request_form *form = choose_form(clients, client);
    int64_t number = history_begin(&clients->history, (operation){form->is_write, client->node, client->previous});
    struct sent_operation *sent = &client->sent[client->sent_count++];
    *sent = (struct sent_operation){client->previous = number, form};
    for (slice rest = slice_of(form->lines); rest.length; sent->replies_left++) {
        slice line = slice_take_until(&rest, SLICE("\n"));
        bool has_number = line.data[line.length - 1] == '$';
        buffer text = {0};
        buffer_append(&text, slice_first(line, line.length - has_number));
        if (has_number) buffer_print(&text, "%" PRId64, number);
        cluster_trace(clients->cluster, "operation %" PRId64 " on node %d> %s", number, client->node,
                      buffer_text(&text));
        caller_queue(client->caller, buffer_slice(&text));
        buffer_free(&text);
    }
}

/* A null stands for an empty list after LINDEX, and for a watched key that has changed after a write. */
static void note_result(plain_clients *clients, const struct sent_operation *sent, const char *reply) {
    const char *last = strrchr(reply, ' ');
    bool is_null = strstr(reply, "(nil)");
    if (reply[*reply == '['] == '-' || (is_null && sent->form->is_write)) {
        history_end(&clients->history, sent->number, REFUSED, 0);
        return;
    }
    int64_t value = is_null ? 0 : strtoll(last ? last : reply + (*reply == '['), NULL, 10);
    history_end(&clients->history, sent->number, is_null ? SAW_LENGTH : sent->form->outcome, value);
    ++*(sent->form->is_write ? &clients->writes : &clients->reads);
}

static void take_replies(plain_clients *clients, plain_client *client) {
    for (const char *reply; client->caller->input.length && (reply = caller_take_reply(client->caller));) {
        if (client->answered_count == client->sent_count) ck_abort_msg("Node %d sent %s unasked", client->node, reply);
        struct sent_operation *sent = &client->sent[client->answered_count];
        cluster_trace(clients->cluster, "operation %" PRId64 " on node %d: %s", sent->number, client->node, reply);
        if (!client->is_excused && reply[*reply == '['] == '-')
            ck_abort_msg("Node %d answered operation %" PRId64 " with %s", client->node, sent->number, reply);
        if (--sent->replies_left) continue;
        note_result(clients, sent, reply);
        if (!client->is_excused)
            clients->longest_wait_ms = MAX(clients->longest_wait_ms, now_ms(clients) - client->sent_ms);
        client->answered_count++;
    }
}

static void await_replies(plain_clients *clients, plain_client *client) {
    client->is_excused |= clients->is_excused[client->node];
    take_replies(clients, client);
    bool is_waiting = client->answered_count < client->sent_count;
    if (client->caller->has_ended || (is_waiting && now_ms(clients) - client->sent_ms > PATIENCE_MS)) {
        if (!client->is_excused)
            ck_abort_msg("Node %d %s after operation %" PRId64, client->node,
                         client->caller->has_ended ? "closed a connection" : "is silent", client->previous);
        hang_up(client);
    } else if (!is_waiting && client->sent_count) {
        client->sent_count = client->answered_count = 0;
        client->rests_until_ms =
            now_ms(clients) + (one_in(&clients->random, 2) ? 0 : below(clients, clients->longest_rest_ms));
        if (one_in(&clients->random, 10)) hang_up(client);
    }
}

static void send_pipeline(plain_clients *clients, plain_client *client) {
    if (!client->caller) {
        client->node = below(clients, clients->cluster->plan.replicas + 1);
        if (!cluster_node(clients->cluster, client->node)) return;
        client->caller = cluster_connect(clients->cluster, client->node);
        client->previous = NO_OPERATION;
        client->is_excused = clients->is_excused[client->node];
    }
    client->sent_ms = now_ms(clients);
    for (int left = one_in(&clients->random, 3) ? PIPELINE_LIMIT : 1; left; left--) send_operation(clients, client);
}

void plain_clients_run(void *context) {
    plain_clients *clients = context;
    for (plain_client *each = clients->all; each < clients->all + PLAIN_CLIENT_COUNT; each++)
        if (each->caller) await_replies(clients, each);
    for (plain_client *each = clients->all; each < clients->all + PLAIN_CLIENT_COUNT; each++)
        if (!each->sent_count && now_ms(clients) >= each->rests_until_ms) send_pipeline(clients, each);
}

void plain_clients_hang_up(plain_clients *clients) {
    for (plain_client *each = clients->all; each < clients->all + PLAIN_CLIENT_COUNT; each++) hang_up(each);
}

const char *plain_clients_find_violation(plain_clients *clients, const char *list) {
    buffer numbers = {0};
    for (char *rest = (char *)list; *rest != ']' && rest[1] != ']';)
        *BUFFER_PUSH(&numbers, int64_t) = strtoll(rest + 1, &rest, 10);
    const char *violation =
        history_find_violation(&clients->history, BUFFER_ITEMS(&numbers, int64_t), BUFFER_COUNT(&numbers, int64_t));
    buffer_free(&numbers);
    return violation;
}
