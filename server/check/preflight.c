#include "server/check/preflight.h"

#include "common/word_list.h"
#include "server/acl/users.h"
#include "server/check/key_survey.h"
#include "server/dispatch/unsupported.h"

/* Versions are 100 times the major number, and the minor one. */
enum { OLDEST_REDIS = 602, NEWEST_REDIS = 808, OLDEST_VALKEY = 702, NEWEST_VALKEY = 901 };
enum { FIRST_WITH_FUNCTIONS = 700, FIRST_WITH_MORE_OPTIONS = 800 };

typedef struct preflight {
    conversation *server;
    const settings *settings;
    dispatcher *dispatcher;
    findings *findings;
    buffer *summary;

    buffer info;
    int redis_version; /* Valkey reports 7.2 */
} preflight;

static void note_unknown(preflight *check, const char *what, const char *command, answer answer) {
    findings_add(check->findings, FINDING_UNKNOWN, "%s. %s: %.*s", what, command, SLICE_QUOTE(answer_fault(answer)));
}

/* If the answer is of another kind, `what` is noted as unknown, and the answer is an empty one. */
static answer ask(preflight *check, const char *command, answer_kind kind, const char *what) {
    answer given = conversation_ask(check->server, command);
    if (given.kind == kind) return given;
    note_unknown(check, what, command, given);
    return (answer){ANSWER_NONE, SLICE("")};
}

/* The value in text such as `name:value` on lines, or `name=value` between commas. It is empty if there is none. */
static slice find_value(slice text, const char *name, slice separators) {
    while (text.length) {
        slice item = slice_take_until(&text, separators);
        if (slice_is(slice_take_until(&item, SLICE(":=")), name)) return item;
    }
    return text;
}

static slice info_text(const preflight *check, const char *name) {
    return find_value(buffer_slice(&check->info), name, SLICE("\r\n"));
}

/* It is -1 if the text is no count. */
static int64_t count_in(slice text) {
    int64_t number;
    return parse_integer(text, &number) && number >= 0 ? number : -1;
}

static int version_in(slice text) {
    int64_t major = count_in(slice_take_until(&text, SLICE("."))),
            minor = count_in(slice_take_until(&text, SLICE(".")));
    return major < 0 || minor < 0 ? 0 : (int)(100 * MIN(major, 999) + MIN(minor, 99));
}

/* In a map, which RESP2 sends as an array. */
static answer find_field(answer map, const char *name) {
    for (;;) {
        answer key = answer_take(&map), value = answer_take(&map);
        if (!key.kind || slice_is(key.text, name)) return value;
    }
}

static bool log_in(preflight *check) {
    const replication_options *options = &check->settings->replication;
    if (!options->password.length) return true;
    if (options->user.length)
        CONVERSATION_QUEUE(check->server, SLICE("AUTH"), buffer_slice(&options->user),
                           buffer_slice(&options->password));
    else
        CONVERSATION_QUEUE(check->server, SLICE("AUTH"), buffer_slice(&options->password));
    answer given = conversation_receive(check->server);
    /* A server that does not know AUTH quotes its arguments. */
    if (given.kind == ANSWER_ERROR && !slice_starts_with(given.text, SLICE("WRONGPASS ")))
        given.text = SLICE("the server refuses it; does it need no password?");
    if (given.kind != ANSWER_TEXT) note_unknown(check, "everything", "AUTH", given);
    return given.kind == ANSWER_TEXT;
}

static bool read_info(preflight *check) {
    answer info = conversation_ask(check->server, "INFO");
    if (info.kind == ANSWER_ERROR && slice_starts_with(info.text, SLICE("NOAUTH")))
        info.text = SLICE("it needs a password. Set REDISCLI_AUTH, or masterauth in a file");
    if (info.kind == ANSWER_TEXT)
        buffer_append(&check->info, info.text);
    else
        note_unknown(check, "everything", "INFO", info);
    return info.kind == ANSWER_TEXT;
}

static void check_version(preflight *check) {
    bool is_valkey = info_text(check, "valkey_version").length;
    const char *name = is_valkey ? "Valkey" : "Redis";
    int version = version_in(info_text(check, is_valkey ? "valkey_version" : "redis_version"));
    check->redis_version = version_in(info_text(check, "redis_version"));
    if (!version) {
        findings_add(check->findings, FINDING_UNKNOWN, "the server's version: INFO has none");
        return;
    }
    buffer_print(check->summary, "server: %s %d.%d\n", name, version / 100, version % 100);
    if (version < (is_valkey ? OLDEST_VALKEY : OLDEST_REDIS))
        findings_add(check->findings, FINDING_PROBLEM,
                     "this release of %s is too old for Lapse to follow. Upgrade it, or import its RDB file", name);
    if (version > (is_valkey ? NEWEST_VALKEY : NEWEST_REDIS))
        findings_add(check->findings, FINDING_UNKNOWN, "what is new in this release of %s, which is later than Lapse's",
                     name);
}

/* Returns whether the server holds data. */
static bool check_role(preflight *check) {
    slice mode = info_text(check, info_text(check, "server_mode").length ? "server_mode" : "redis_mode");
    if (slice_is(mode, "sentinel")) {
        findings_add(check->findings, FINDING_UNKNOWN, "everything: this is a Sentinel. Name the primary instead");
        return false;
    }
    if (slice_is(mode, "cluster") || count_in(info_text(check, "cluster_enabled")) > 0)
        findings_add(check->findings, FINDING_PROBLEM,
                     "the server is a node of a cluster, and Lapse has no cluster mode");
    if (!slice_is(info_text(check, "role"), "master"))
        findings_add(check->findings, FINDING_UNKNOWN,
                     "the commands that the primary's clients send, since this server is no primary. Ask that too");
    int64_t replicas = count_in(info_text(check, "connected_slaves"));
    if (replicas > 0)
        findings_add(check->findings, FINDING_DIFFERENCE,
                     "a Redis cannot follow Lapse, so each replica has to become a Lapse too. The server has %" PRId64,
                     replicas);
    return true;
}

static void check_sentinels(preflight *check) {
    answer counts = ask(check, "PUBSUB NUMSUB __sentinel__:hello", ANSWER_ARRAY, "whether Sentinels watch the server");
    answer count = find_field(counts, "__sentinel__:hello");
    if (count.kind == ANSWER_NUMBER && count.number > 0)
        findings_add(check->findings, FINDING_DIFFERENCE,
                     "LAPSE TAKEOVER is refused until no Sentinel watches the server. Now %" PRId64 " do",
                     count.number);
}

static void add_to_list(buffer *list, slice word) {
    if (list->length < FINDING_LIMIT_BYTES && !word_list_has(buffer_text(list), word))
        buffer_print(list, "%s%.*s", list->length ? " " : "", SLICE_QUOTE(word));
}

static void note_list(preflight *check, const char *introduction, buffer *list) {
    if (list->length) findings_add(check->findings, FINDING_DIFFERENCE, "%s: %s", introduction, buffer_text(list));
    buffer_free(list);
}

static void check_settings(preflight *check) {
    if (check->settings->replication.max_staleness_ms)
        findings_add(check->findings, FINDING_DIFFERENCE,
                     "with 'replica-max-staleness-ms', Lapse refuses reads for as long as it follows this server");
    answer pairs = ask(check, "CONFIG GET *", ANSWER_ARRAY, "the settings");
    if (pairs.kind && find_field(pairs, "maxmemory-policy").kind != ANSWER_TEXT)
        findings_add(check->findings, FINDING_UNKNOWN, "the settings. CONFIG GET * leaves some out");
    buffer ignored = {0}, unknown = {0}, detail = {0};
    for (answer name; (name = answer_take(&pairs)).kind; buffer_clear(&detail)) {
        answer value = answer_take(&pairs);
        if (value.kind != ANSWER_TEXT) continue;
        switch (config_judge(check->settings->config, name.text, value.text, &detail)) {
        case DIRECTIVE_WORKS: break;
        case DIRECTIVE_HAS_NO_EFFECT: add_to_list(&ignored, buffer_slice(&detail)); break;
        case DIRECTIVE_IS_UNKNOWN: add_to_list(&unknown, buffer_slice(&detail)); break;
        case DIRECTIVE_FAILS:
            findings_add(check->findings, FINDING_PROBLEM, "Lapse cannot honour the setting %s", buffer_text(&detail));
        }
    }
    note_list(check, "these settings have no effect in Lapse", &ignored);
    note_list(check, "Lapse does not know these settings, and refuses a file that has one", &unknown);
    buffer_free(&detail);
}

/* That a module is loaded does no harm. Its keys and its commands are problems, and are found as such. */
static void check_modules(preflight *check) {
    answer modules = ask(check, "MODULE LIST", ANSWER_ARRAY, "the modules");
    buffer names = {0};
    for (answer each; (each = answer_take(&modules)).kind;) {
        slice name = find_field(each, "name").text;
        if (!slice_is(name, "lua")) add_to_list(&names, name); /* Valkey's script engine */
    }
    note_list(check, "Lapse has no modules, and the server has loaded", &names);
}

static void check_users(preflight *check) {
    answer lines = ask(check, "ACL LIST", ANSWER_ARRAY, "the users");
    buffer words = {0}, reason = {0}, names = {0};
    for (answer line; (line = answer_take(&lines)).kind; buffer_clear(&words), buffer_clear(&reason)) {
        slice_take_until(&line.text, SLICE(" "));
        while (line.text.length) {
            slice word = slice_take_until(&line.text, SLICE(" "));
            if (word.length) *BUFFER_PUSH(&words, slice) = word;
        }
        if (!words.length) continue;
        const slice *name = BUFFER_ITEMS(&words, slice);
        users parsed = {0};
        const user *user =
            users_set(&parsed, (rule_context){check->dispatcher}, name, BUFFER_COUNT(&words, slice), &reason);
        if (!user)
            findings_add(check->findings, FINDING_PROBLEM, "Lapse refuses the rules of the user '%.*s': %s",
                         SLICE_QUOTE(*name), buffer_text(&reason));
        else if (!slice_equals(*name, DEFAULT_USER_NAME) || !user->takes_any_password)
            add_to_list(&names, *name);
        users_free(&parsed);
    }
    note_list(check, "users and passwords do not come with the data. Declare these on each Lapse node", &names);
    buffer_free(&words);
    buffer_free(&reason);
}

static void check_libraries(preflight *check) {
    if (check->redis_version && check->redis_version < FIRST_WITH_FUNCTIONS) return;
    answer libraries = ask(check, "FUNCTION LIST WITHCODE", ANSWER_ARRAY, "the function libraries");
    const library_hooks *hooks = &check->dispatcher->store->libraries.hooks;
    buffer reason = {0};
    for (answer each; (each = answer_take(&libraries)).kind; buffer_clear(&reason)) {
        if (!hooks->load(hooks->context, find_field(each, "library_code").text, &reason))
            findings_add(check->findings, FINDING_PROBLEM, "the function library '%.*s' does not load: %s",
                         SLICE_QUOTE(find_field(each, "library_name").text), buffer_text(&reason));
        store_commit(check->dispatcher->store);
    }
    buffer_free(&reason);
}

/* The name is such as "get" or "client|list". Calls that failed there too are a client's probes, as CLUSTER INFO is. */
static void check_command(preflight *check, slice name, slice statistics) {
    int64_t calls = count_in(find_value(statistics, "calls", SLICE(",")));
    calls -= MAX(0, count_in(find_value(statistics, "failed_calls", SLICE(","))));
    slice rest = name, first = slice_take_until(&rest, SLICE("|")), words[] = {first, rest};
    size_t count = rest.length ? 2 : 1;
    const known_command *known = dispatcher_find_original(check->dispatcher, words, count);
    bool is_known = known && (count == 1 || known->parent || !known->subcommands);
    if (!calls || is_known || word_list_has("psync replconf", first)) return; /* check_role has told of replicas */
    const char *error = unsupported_error(words, count);
    findings_add(check->findings, FINDING_PROBLEM, "Lapse lacks the command '%.*s'. Calls: %" PRId64 "%s%s",
                 SLICE_QUOTE(name), calls, error ? ". It answers: " : "", error ? error : "");
}

static void check_commands(preflight *check) {
    answer given = ask(check, "INFO commandstats", ANSWER_TEXT, "the commands that clients send");
    const slice prefix = SLICE("cmdstat_");
    size_t count = 0;
    while (given.text.length) {
        slice line = slice_take_until(&given.text, SLICE("\r\n"));
        if (!slice_starts_with(line, prefix)) continue;
        slice name = slice_after(slice_take_until(&line, SLICE(":")), prefix.length);
        check_command(check, name, line);
        count++;
    }
    if (count)
        buffer_print(check->summary,
                     "commands: %zu kinds, since CONFIG RESETSTAT or the server's start %" PRId64 " s ago\n", count,
                     MAX(0, count_in(info_text(check, "uptime_in_seconds"))));
    else if (given.kind)
        findings_add(check->findings, FINDING_UNKNOWN, "the commands that clients send. INFO commandstats is empty");
    if (check->redis_version >= FIRST_WITH_MORE_OPTIONS)
        findings_add(check->findings, FINDING_DIFFERENCE,
                     "Lapse lacks a few options of Redis 8's commands, which statistics do not show. "
                     "compatibility.md lists them");
}

static void survey_databases(preflight *check, key_survey *survey) {
    answer given = ask(check, "INFO keyspace", ANSWER_TEXT, "the keys, and the memory that they need");
    bool has_section = slice_starts_with(given.text, SLICE("# Keyspace"));
    if (given.kind && !has_section) note_unknown(check, "the keys", "INFO keyspace", given);
    survey->is_incomplete = !has_section;
    buffer copy = {0};
    buffer_append(&copy, given.text);
    for (slice rest = buffer_slice(&copy); rest.length;) {
        slice line = slice_take_until(&rest, SLICE("\r\n"));
        if (!slice_starts_with(line, SLICE("db"))) continue;
        int64_t database = count_in(slice_after(slice_take_until(&line, SLICE(":")), 2));
        if (database >= check->settings->store.databases)
            findings_add(check->findings, FINDING_PROBLEM,
                         "database %" PRId64 " has keys, and Lapse's 'databases' is %" PRId64 ". Raise that", database,
                         check->settings->store.databases);
        key_survey_add(survey, database, count_in(find_value(line, "keys", SLICE(","))));
    }
    buffer_free(&copy);
}

static void check_keys(preflight *check) {
    key_survey survey = {check->server, check->dispatcher->store, check->findings};
    survey_databases(check, &survey);
    if (survey.is_incomplete) return;
    buffer_print(check->summary, "keys: %" PRIu64 ", of which %" PRIu64 " were measured\n", survey.keys,
                 survey.measured_keys);
    buffer_print(check->summary, "memory: about %.0f bytes (%.1f MiB) for Lapse's maxmemory; buffers come on top\n",
                 survey.lapse_bytes, survey.lapse_bytes / MIB);
    if (survey.unmeasured_bytes > 0)
        buffer_print(check->summary, "        %.1f MiB of that is in values that are counted at their size there\n",
                     survey.unmeasured_bytes / MIB);

    /* Without a limit of its own, Lapse is taken to get the server's. */
    bool has_own = config_origin(check->settings->config, SLICE("maxmemory"));
    int64_t limit_bytes = has_own ? check->settings->store.maxmemory_bytes : count_in(info_text(check, "maxmemory"));
    if (limit_bytes > 0 && survey.lapse_bytes > (double)limit_bytes)
        findings_add(check->findings, FINDING_PROBLEM,
                     "the data would not fit into %s maxmemory of %" PRId64 " bytes. Give Lapse a higher one",
                     has_own ? "Lapse's" : "the server's", limit_bytes);
}

void preflight_run(conversation *server, const settings *settings, dispatcher *dispatcher, findings *findings,
                   buffer *summary) {
    static void (*const steps[])(preflight *) = {check_version, check_commands,  check_settings,  check_modules,
                                                 check_users,   check_libraries, check_sentinels, check_keys};
    preflight check = {server, settings, dispatcher, findings, summary};
    if (log_in(&check) && read_info(&check) && check_role(&check))
        for (size_t i = 0; i < COUNT_OF(steps); i++) steps[i](&check);
    buffer_free(&check.info);
}
