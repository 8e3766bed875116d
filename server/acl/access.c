#include "server/acl/access.h"

#include "server/clients/client_list.h"
#include "server/clients/clients.h"
#include "server/config/check.h"
#include "server/config/replace.h"

static clients *clients_of(const call *call) { return CONTAINER_OF(call->dispatcher->acl, clients, access.acl); }

/* A command that is being queued will run in the database that the queue leaves selected. */
static acl_request request_of(const call *call) {
    const session *session = call->session;
    return (acl_request){call->known, call->args, call->count,
                         session->transaction.is_open ? session->transaction.database : session->database};
}

static bool allows(const call *call) {
    acl_request request = request_of(call);
    return !user_check(call->session->user, &request).reason;
}

static bool allows_any_key(const call *call) {
    const user *user = call->session->user;
    acl_request request = request_of(call);
    for (size_t i = 0; i < user_selector_count(user); i++) {
        const selector *each = user_selector(user, i);
        if (selector_reads_all_keys(each) && !selector_check(each, &request).reason) return true;
    }
    return false;
}

static void describe_denial(const call *call, denial_reason reason, buffer *text) {
    static const char *const at_exec[] = {[DENIED_DATABASE] = "access the database",
                                          [DENIED_COMMAND] = "execute the command or subcommand",
                                          [DENIED_KEY] = "touch the specified keys",
                                          [DENIED_CHANNEL] = "access one of the channels used as arguments"};
    buffer_print(text, call->origin == FROM_SCRIPT ? "ERR ACL failure in script: " : "NOPERM ");
    if (call->origin == FROM_TRANSACTION)
        buffer_print(text,
                     "ACLs rules changed between the moment the transaction was accumulated and the EXEC call. This "
                     "command is no longer allowed for the following reason: no permission to %s",
                     at_exec[reason]);
    else if (reason == DENIED_COMMAND)
        buffer_print(text, "User %.*s has no permissions to run the '%s' command",
                     SLICE_QUOTE(buffer_slice(&call->session->user->name)), call_name(call));
    else if (reason == DENIED_DATABASE)
        buffer_print(text, "No permissions to access database");
    else
        buffer_print(text, "No permissions to access a %s", reason == DENIED_KEY ? "key" : "channel");
}

static const char *check(const call *call) {
    const user *user = call->session->user;
    acl_request request = request_of(call);
    denial denial = user_check(user, &request);
    if (!denial.reason) return NULL;
    clients *clients = clients_of(call);
    denial_log_add(clients, call, denial.reason, denial.at ? call->args[denial.at] : slice_of(call_name(call)),
                   buffer_slice(&user->name));
    buffer_clear(&clients->access.refusal);
    describe_denial(call, denial.reason, &clients->access.refusal);
    return buffer_text(&clients->access.refusal);
}

static bool may_run(const clients *clients, const user *user, const slice *words, size_t count) {
    known_command *known = dispatcher_find_original(clients->host.dispatcher, words, count);
    return !user_check(user, &(acl_request){known, words, count}).reason;
}

static bool has_right(const clients *clients, const user *user, slice command) {
    return may_run(clients, user, &command, 1);
}

bool access_may_replicate(const clients *clients, const user *user) {
    return has_right(clients, user, SLICE("replicate"));
}

static bool may_stay_connected(const client *client) {
    const clients *clients = client->clients;
    const user *user = client->session.user;
    for (int kind = 0; kind < SUBSCRIPTION_KINDS; kind++)
        list_each (each, &client->subscriptions[kind].subscriptions, subscription, in_subscriber)
            if (!user_allows_channel(user, topic_name(&clients->pubsub.indexes[kind], each->topic), kind == TO_PATTERN))
                return false;
    if (list_is_linked(&client->in_monitors) && !has_right(clients, user, SLICE("monitor"))) return false;
    if (client->state == CLIENT_UPGRADES && !access_may_replicate(clients, user)) return false;
    const char *needed_right = client->wait.kind ? client->wait.kind->needed_right : NULL;
    if (needed_right && !has_right(clients, user, slice_of(needed_right))) return false;
    return user != &clients->access.nobody;
}

static void assign(client *client, const user *user) {
    client->session.user = user;
    client->session.is_restricted = !user_is_unrestricted(user);
    if (!client->session.is_restricted) return;
    if (!may_stay_connected(client))
        client_close_by_command(client);
    else if (client->tracker)
        tracking_flush(client->tracker); /* it may have cached keys whose invalidations it will no longer get */
}

/* Moves the clients and replication links of `changed`, or of all users if that is NULL, to the user of the same name
 * in `successors`. Those that lose a right they are using are closed. */
static void reassign_connections(clients *clients, const user *changed, const users *successors) {
    access_control *access = &clients->access;
    list_each (each, &clients->all, client, in_all) {
        if (changed && each->session.user != changed) continue;
        const user *successor = users_find(successors, buffer_slice(&each->session.user->name));
        assign(each, successor ? successor : &access->nobody);
    }
    buffer links = {0};
    clients->host.list_links(clients->host.context, &links);
    for (size_t i = 0; i < BUFFER_COUNT(&links, connection); i++) {
        transport *link = BUFFER_ITEMS(&links, connection)[i].transport;
        if (!link->user || (changed && link->user != changed)) continue;
        link->user = users_find(successors, buffer_slice(&link->user->name));
        if (!link->user || !access_may_replicate(clients, link->user))
            clients->host.drop_link(clients->host.context, link, "its user may no longer replicate");
    }
    buffer_free(&links);
}

static void note_default_user(clients *clients) {
    const user *user = clients->access.default_user = users_find(&clients->access.users, DEFAULT_USER_NAME);
    clients->access.acl.needs_password = !user->is_enabled || !user->takes_any_password;
}

static rule_context context_of(const clients *clients) {
    return (rule_context){clients->host.dispatcher, clients->host.options->new_channels == ALL_CHANNELS};
}

static slice required_password(const clients *clients) { return buffer_slice(&clients->host.options->password); }

static void apply_options(void *context) {
    clients *clients = context;
    access_control *access = &clients->access;
    denial_log_trim(&access->log, (size_t)clients->host.options->denial_log_length);
    if (slice_equals(required_password(clients), buffer_slice(&access->applied_password))) return;
    buffer_clear(&access->applied_password);
    buffer_append(&access->applied_password, required_password(clients));
    user_set_password(access->default_user, required_password(clients));
    note_default_user(clients);
}

static bool rewrite_user_lines(void *context, user_lines *lines, buffer *additions, buffer *problem) {
    const clients *clients = context;
    if (clients->host.options->user_file.length) return true;
    users filed = {0};
    bool is_loaded = users_load(&filed, context_of(clients), lines, true, required_password(clients), problem, NULL);
    if (is_loaded) users_revise(&clients->access.users, &filed, lines, additions);
    users_free(&filed);
    return is_loaded;
}

void access_init(clients *clients) {
    access_control *access = &clients->access;
    *access =
        (access_control){.acl = {check, allows, allows_any_key}, .nobody = user_make(SLICE(""), (rule_context){0})};
    denial_log_init(&access->log, clients->host.meter);
    user_lines none;
    user_lines_init(&none);
    users_load(&access->users, context_of(clients), &none, false, SLICE(""), NULL, NULL);
    note_default_user(clients);
    apply_options(clients);
    clients->host.dispatcher->acl = &access->acl;
    config_on_commit(clients->host.config, apply_options, clients);
    config_on_user_rewrite(clients->host.config, rewrite_user_lines, clients);
}

void access_free(access_control *access) {
    users_free(&access->users);
    user_free(&access->nobody);
    buffer_free(&access->applied_password);
    buffer_free(&access->refusal);
    denial_log_trim(&access->log, 0);
}

static bool read_users(const clients *clients, users *loaded, buffer *problem, findings *findings) {
    const buffer *path = &clients->host.options->user_file;
    const user_lines *configured = config_user_lines(clients->host.config);
    if (!path->length)
        return users_load(loaded, context_of(clients), configured, true, required_password(clients), problem, findings);
    const user_line *first = list_first(&configured->all, user_line, node);
    if (first) {
        buffer_print(problem, "%s: users come from 'aclfile' or from 'user' lines, not both; move this one to '%s'",
                     first->origin, path->data);
        if (!findings_take(findings, problem)) return false;
    }
    user_lines lines;
    user_lines_init(&lines);
    const char *origin = findings ? config_origin(clients->host.config, SLICE("aclfile")) : "aclfile";
    bool is_loaded =
        user_lines_read(&lines, path->data, origin, problem, findings) &&
        users_load(loaded, context_of(clients), &lines, false, required_password(clients), problem, findings);
    user_lines_free(&lines);
    return is_loaded;
}

bool access_load(clients *clients, buffer *problem) {
    users loaded = {0};
    if (!read_users(clients, &loaded, problem, NULL)) {
        users_free(&loaded);
        return false;
    }
    reassign_connections(clients, NULL, &loaded);
    users_free(&clients->access.users);
    clients->access.users = loaded;
    note_default_user(clients);
    slice password = required_password(clients);
    if (password.length && !user_has_password(clients->access.default_user, password))
        log_write(clients->host.logger, LOG_WARNING,
                  "'requirepass' has no effect, since the default user's own line says which passwords it has");
    return true;
}

void access_check(const clients *clients, findings *findings) {
    users loaded = {0};
    buffer problem = {0};
    if (!read_users(clients, &loaded, &problem, findings)) findings_take(findings, &problem);
    users_free(&loaded);
    buffer_free(&problem);
}

bool access_save(const clients *clients, buffer *problem) {
    buffer text = {0};
    for (size_t i = 0; i < users_count(&clients->access.users); i++) {
        buffer_append(&text, user_line_of(users_at(&clients->access.users, i)));
        buffer_append_byte(&text, '\n');
    }
    bool is_saved = config_text_fits(text.length, problem) &&
                    replace_private_file(clients->host.options->user_file.data, buffer_slice(&text), problem);
    buffer_free(&text);
    return is_saved;
}

bool access_set_user(clients *clients, const slice *words, size_t count, buffer *problem) {
    access_control *access = &clients->access;
    const user *changed = users_set(&access->users, context_of(clients), words, count, problem);
    if (!changed) return false;
    reassign_connections(clients, changed, &access->users);
    note_default_user(clients);
    /* Otherwise a start from the rewritten configuration would bring the password back. */
    if (changed == access->default_user && changed->takes_any_password && !clients->host.options->user_file.length) {
        config_reset(clients->host.config, "requirepass");
        apply_options(clients);
    }
    return true;
}

void access_delete_user(clients *clients, user *deleted) {
    reassign_connections(clients, deleted, &(users){0});
    users_remove(&clients->access.users, deleted);
}

void access_reset_client(client *client) {
    assign(client, client->clients->access.default_user);
    client->session.gave_password = false;
    client->session.is_authenticated = !client->clients->access.acl.needs_password;
}

/* An unknown name costs the same hashing as a known one, so timing does not reveal which users exist. It is not logged,
 * because it may be a password in the wrong argument. */
bool access_authenticate(call *call, slice name, slice password) {
    clients *clients = clients_of(call);
    const user *found = users_find(&clients->access.users, name);
    if (!user_has_password(found ? found : &clients->access.nobody, password) || !found || !found->is_enabled) {
        denial_log_add(clients, call, DENIED_AUTH, call->args[0], found ? name : SLICE("(redacted)"));
        reply_error(call->reply, "WRONGPASS invalid username-password pair or user is disabled.");
        return false;
    }
    if (found != call->session->user) assign(client_of(call), found);
    call->session->gave_password = !found->takes_any_password;
    return call->session->is_authenticated = true;
}

bool access_become(client *proxy, slice name) {
    const user *found = users_find(&proxy->clients->access.users, name);
    if (found && found != proxy->session.user) assign(proxy, found);
    return found;
}

bool access_may_forward(const clients *clients, slice name) {
    const user *user = users_find(&clients->access.users, name);
    if (!user || user_is_unrestricted(user)) return user;
    slice words[] = {SLICE("lapse"), SLICE("forward")};
    return may_run(clients, user, words, COUNT_OF(words));
}
