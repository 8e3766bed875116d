/* The ACL command and its subcommands. */
#include <openssl/rand.h>

#include "common/invariant.h"
#include "common/number.h"
#include "server/clients/clients.h"
#include "server/commands/families.h"
#include "server/dispatch/categories.h"

enum { PASSWORD_BITS = 256, PASSWORD_LIMIT_BITS = 4096 };

static users *users_of(const call *call) { return &((clients *)call->context)->access.users; }

static void setuser(call *call) {
    buffer problem = {0};
    if (access_set_user(call->context, call->args + 2, call->count - 2, &problem))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s%s", user_name_problem(call->args[2]) ? "" : "Error in ACL SETUSER ",
                    buffer_text(&problem));
    buffer_free(&problem);
}

static void deluser(call *call) {
    for (size_t at = 2; at < call->count; at++) {
        if (!slice_equals(call->args[at], DEFAULT_USER_NAME)) continue;
        reply_error(call->reply, "ERR The 'default' user cannot be removed");
        return;
    }
    int64_t count = 0;
    for (size_t at = 2; at < call->count; at++) {
        user *found = users_find(users_of(call), call->args[at]);
        count += found != NULL;
        if (found) access_delete_user(call->context, found);
    }
    reply_integer(call->reply, count);
}

static void reply_rules(reply *reply, const char *name, void (*print)(const selector *, buffer *),
                        const selector *shown) {
    buffer text = {0};
    print(shown, &text);
    reply_text(reply, name);
    reply_bulk(reply, slice_after(buffer_slice(&text), text.length != 0));
    buffer_free(&text);
}

/* Redis has no rules about databases, so they are shown only where one is used. */
static size_t selector_field_count(const selector *shown) { return shown->limits_databases ? 4 : 3; }

static void reply_selector(reply *reply, const selector *shown) {
    reply_rules(reply, "commands", selector_print_commands, shown);
    reply_rules(reply, "keys", selector_print_keys, shown);
    reply_rules(reply, "channels", selector_print_channels, shown);
    if (shown->limits_databases) reply_rules(reply, "databases", selector_print_databases, shown);
}

static void getuser(call *call) {
    reply *reply = call->reply;
    const user *found = users_find(users_of(call), call->args[2]);
    if (!found) {
        reply_null(reply);
        return;
    }
    reply_map(reply, 3 + selector_field_count(user_selector(found, 0)));
    reply_text(reply, "flags");
    reply_set(reply, found->takes_any_password ? 3 : 2);
    reply_text(reply, found->is_enabled ? "on" : "off");
    if (found->takes_any_password) reply_text(reply, "nopass");
    reply_text(reply, found->skips_sanitizing ? "skip-sanitize-payload" : "sanitize-payload");
    reply_text(reply, "passwords");
    reply_array(reply, BUFFER_COUNT(&found->passwords, password_digest));
    for (size_t at = 0; at < found->passwords.length; at += sizeof(password_digest))
        reply_bulk(reply, (slice){found->passwords.data + at, sizeof(password_digest)});
    reply_selector(reply, user_selector(found, 0));
    reply_text(reply, "selectors");
    reply_array(reply, user_selector_count(found) - 1);
    for (size_t i = 1; i < user_selector_count(found); i++) {
        reply_map(reply, selector_field_count(user_selector(found, i)));
        reply_selector(reply, user_selector(found, i));
    }
}

static void list(call *call) {
    reply_array(call->reply, users_count(users_of(call)));
    for (size_t i = 0; i < users_count(users_of(call)); i++)
        reply_bulk(call->reply, user_line_of(users_at(users_of(call), i)));
}

static void list_names(call *call) {
    reply_array(call->reply, users_count(users_of(call)));
    for (size_t i = 0; i < users_count(users_of(call)); i++)
        reply_bulk(call->reply, buffer_slice(&users_at(users_of(call), i)->name));
}

static void whoami(call *call) { reply_bulk(call->reply, buffer_slice(&call->session->user->name)); }

static void cat(call *call) {
    if (call->count > 3) {
        call_subcommand_error(call);
    } else if (call->count == 2) {
        reply_array(call->reply, CATEGORY_COUNT);
        for (size_t i = 0; i < CATEGORY_COUNT; i++) reply_text(call->reply, category_names[i] + strlen("@"));
    } else if (category_named(call->args[2])) {
        commands_reply_category(call, call->args[2]);
    } else {
        reply_error(call->reply, "ERR Unknown category '%.*s'", SLICE_QUOTE(call->args[2]));
    }
}

static void genpass(call *call) {
    int64_t bits = PASSWORD_BITS;
    if (call->count > 3) {
        call_subcommand_error(call);
        return;
    }
    if (call->count == 3 && !call_integer(call, call->args[2], &bits)) return;
    if (bits <= 0 || bits > PASSWORD_LIMIT_BITS) {
        reply_error(call->reply,
                    "ERR ACL GENPASS argument must be the number of bits for the output password, a "
                    "positive number up to %d",
                    PASSWORD_LIMIT_BITS);
        return;
    }
    char bytes[PASSWORD_LIMIT_BITS / 8], hex[2 * sizeof bytes];
    size_t count = (size_t)(bits + 7) / 8;
    INVARIANT(RAND_bytes((unsigned char *)bytes, (int)count) == 1);
    reply_bulk(call->reply, slice_first(format_hex(hex, (slice){bytes, count}), (size_t)(bits + 3) / 4));
}

static void reply_dryrun(reply *reply, const user *user, const acl_request *request) {
    static const struct {
        char before[24], after[16];
    } phrases[] = {[DENIED_DATABASE] = {"access database ", ""},
                   [DENIED_COMMAND] = {"run the '", "' command"},
                   [DENIED_KEY] = {"access the '", "' key"},
                   [DENIED_CHANNEL] = {"access the '", "' channel"}};
    denial denial = user_check(user, request);
    if (!denial.reason) {
        reply_ok(reply);
        return;
    }
    buffer text = {0};
    buffer_print(&text, "User %.*s has no permissions to %s", SLICE_QUOTE(buffer_slice(&user->name)),
                 phrases[denial.reason].before);
    buffer_append(&text, denial.reason == DENIED_COMMAND ? slice_of(request->known->name) : request->args[denial.at]);
    buffer_print(&text, "%s", phrases[denial.reason].after);
    reply_bulk(reply, buffer_slice(&text));
    buffer_free(&text);
}

static void dryrun(call *call) {
    const user *found = users_find(users_of(call), call->args[2]);
    const slice *args = call->args + 3;
    size_t count = call->count - 3;
    const known_command *known = dispatcher_find(call->dispatcher, args, count);
    if (!found)
        reply_error(call->reply, "ERR User '%.*s' not found", SLICE_QUOTE(call->args[2]));
    else if (!known || (known->subcommands && count > 1))
        reply_error(call->reply, "ERR Command '%.*s' not found", SLICE_QUOTE(args[0]));
    else if (!command_takes(known->row, count))
        reply_error(call->reply, "ERR " ARITY_PROBLEM, known->name);
    else
        reply_dryrun(call->reply, found, &(acl_request){known, args, count, call->session->database});
}

static bool has_file(call *call) {
    if (((const clients *)call->context)->host.options->user_file.length) return true;
    reply_error(call->reply, "ERR This Redis instance is not configured to use an ACL file. Start it with 'aclfile', "
                             "or save the users with CONFIG REWRITE");
    return false;
}

static void load(call *call) {
    if (!has_file(call)) return;
    buffer problem = {0};
    if (access_load(call->context, &problem))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR %s. No user has been changed", buffer_text(&problem));
    buffer_free(&problem);
}

static void save(call *call) {
    if (!has_file(call)) return;
    buffer problem = {0};
    if (access_save(call->context, &problem))
        reply_ok(call->reply);
    else
        reply_error(call->reply, "ERR Saving the users: %s", buffer_text(&problem));
    buffer_free(&problem);
}

enum { HARMLESS = NOT_IN_SCRIPT | WHILE_LOADING, MANAGING = HARMLESS | ADMIN };

static const command subcommands[] = {
    {"setuser", setuser, .arity = -3, .flags = MANAGING, .secret_from = 2,
     .summary = "Make or change a user: by all rules, or none."},
    {"getuser", getuser, .arity = 3, .flags = MANAGING, .summary = "Describe a user."},
    {"deluser", deluser, .arity = -3, .flags = MANAGING, .summary = "Delete users, and close their connections."},
    {"list", list, .arity = 2, .flags = MANAGING, .summary = "List the users with their rules."},
    {"users", list_names, .arity = 2, .flags = MANAGING, .summary = "List the users' names."},
    {"whoami", whoami, .arity = 2, .flags = HARMLESS, .summary = "Get the name of this connection's user."},
    {"cat", cat, .arity = -2, .flags = HARMLESS, .summary = "List the categories, or the commands in one."},
    {"genpass", genpass, .arity = -2, .flags = HARMLESS, .summary = "Make a random password."},
    {"log", acl_log_command, .arity = -2, .flags = MANAGING, .summary = "Get or empty the log of what was refused."},
    {"dryrun", dryrun, .arity = -4, .flags = MANAGING, .secret_from = 4,
     .summary = "Tell whether a user may make a request."},
    {"load", load, .arity = 2, .flags = MANAGING, .summary = "Replace all users with those of `aclfile`, or none."},
    {"save", save, .arity = 2, .flags = MANAGING, .summary = "Write the users to `aclfile`."},
    {0},
};

static const command rows[] = {
    {"acl", .arity = -2, .subcommands = subcommands, .summary = "Manage users and their rights."},
    {0},
};

const command_family acl_commands = {GROUP_SERVER, rows};
