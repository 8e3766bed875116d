/* ACL rules. The first line of the input is a request, and each of the others is rules that are applied together.
 * Words are separated by spaces, and a tab stands for a space inside a word.
 *
 * Rules that are refused must change nothing. What a user prints must make a user that prints and judges the same. */
#include "server/acl/user.h"
#include "server/dispatch/categories.h"
#include "tests/fuzz/nodes.h"

static dispatcher *command_table(void) {
    static cluster *idle;
    if (!idle) idle = nodes_keep_until_exit(cluster_start(0));
    return cluster_node(idle, PRIMARY)->dispatcher;
}

typedef struct line {
    buffer text, words;
    const slice *first;
    size_t count;
} line;

static line line_split(slice bytes) {
    line split = {0};
    buffer_append(&split.text, bytes);
    for (slice rest = buffer_slice(&split.text); rest.length; split.count++)
        *BUFFER_PUSH(&split.words, slice) = take_until(&rest, SLICE(" "));
    for (size_t i = 0; i < split.text.length; i++)
        if (split.text.data[i] == '\t') split.text.data[i] = ' ';
    split.first = BUFFER_ITEMS(&split.words, slice);
    return split;
}

static void line_free(line *line) {
    buffer_free(&line->text);
    buffer_free(&line->words);
}

static buffer printed(const user *user) {
    buffer text = {0};
    user_print(user, &text);
    return text;
}

static void expect_to_print(const user *user, const buffer *expected) {
    buffer text = printed(user);
    EXPECT_SLICE(buffer_slice(&text), buffer_slice(expected));
    buffer_free(&text);
}

static void apply(user *user, slice text) {
    buffer before = printed(user), problem = {0};
    line rules = line_split(text);
    bool is_applied = user_apply(user, (rule_context){command_table()}, rules.first, rules.count, &problem);
    EXPECT(is_applied == !problem.length);
    if (!is_applied) expect_to_print(user, &before);
    line_free(&rules);
    buffer_free(&before);
    buffer_free(&problem);
}

static void expect_same_judgement(const user *one, const user *other, const line *request) {
    const known_command *known =
        request->count ? dispatcher_find(command_table(), request->first, request->count) : NULL;
    if (!known || !known->row->run || !command_takes(known->row, request->count)) return;
    acl_request checked = {known, request->first, request->count};
    denial first = user_check(one, &checked), second = user_check(other, &checked);
    EXPECT(first.reason == second.reason && first.at == second.at && first.at < request->count);
    EXPECT(!first.reason || !user_is_unrestricted(one));
}

/* `acl-pubsub-default` may have changed by the time that it is read back. */
static void read_back(const user *original, const line *request, bool grants_all_channels) {
    rule_context context = {command_table(), grants_all_channels};
    buffer text = printed(original), problem = {0};
    line words = line_split(buffer_slice(&text));
    user copy = user_make(words.first[0], context);
    if (!user_apply(&copy, context, words.first + 1, words.count - 1, &problem))
        ck_abort_msg("%s\ndoes not read back: %s", buffer_text(&text), buffer_text(&problem));
    expect_to_print(&copy, &text);
    expect_same_judgement(original, &copy, request);
    for (size_t i = 0; i < request->count; i++)
        EXPECT(user_has_password(original, request->first[i]) == user_has_password(&copy, request->first[i]));
    user_free(&copy);
    line_free(&words);
    buffer_free(&text);
}

void fuzz_try(slice input) {
    line request = line_split(take_until(&input, SLICE("\n")));
    user user = user_make(SLICE("someone"), (rule_context){command_table()});
    while (input.length) apply(&user, take_until(&input, SLICE("\n")));
    read_back(&user, &request, false);
    read_back(&user, &request, true);
    user_free(&user);
    line_free(&request);
}

void fuzz_prepare(void) {
    const dispatcher *table = command_table();
    for (const known_command *each = table->commands; each < table->commands + table->command_count; each++) {
        fuzz_offer_word(slice_of(each->name));
        for (size_t i = 0; i < each->subcommand_count; i++) fuzz_offer_word(slice_of(each->subcommands[i].name));
    }
    for (size_t i = 0; i < CATEGORY_COUNT; i++) fuzz_offer_word(slice_of(category_names[i]));
    fuzz_offer_words("on off nopass resetpass reset allkeys resetkeys allchannels resetchannels allcommands nocommands "
                     "clearselectors skip-sanitize-payload +@all -@all ~* &* %R~ %W~ %RW~ ( ) | psync json.get STORE "
                     "alldbs resetdbs db= , DB");

    fuzz_offer_seed(SLICE("get a:1\non >a:1 ~a:* +@read -keys\n<a:1"));
    fuzz_offer_seed(SLICE("copy a b\n(%R~a %W~[b-c] +copy) (+get\t~?)\nclearselectors (allkeys +@all)"));
    fuzz_offer_seed(SLICE("psubscribe news.*\nresetchannels &news.* +@pubsub\n-publish"));
    fuzz_offer_seed(SLICE("copy a b db 3\n+@all ~* db=3,0,3 (resetdbs +copy) (db=1 alldbs)"));
    fuzz_offer_seed(SLICE("select 1\n+select|1 +config|get -client +client|id"));
    fuzz_offer_seed(SLICE("sort a by b get c store d\nallcommands %R~* %W~d"));
    fuzz_offer_seed(SLICE("eval text 2 a b c\n+@scripting ~a ~\\b"));
    fuzz_offer_seed(SLICE("zunionstore a 1 b\n+@sortedset %W~a %R~b"));
    fuzz_offer_seed(SLICE("set a b get\n+set %W~a #0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"));
}
