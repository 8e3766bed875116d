/* The configuration. The input has four parts, with `@@` between them: the main file, the file `other.conf`, flags, and
 * names and values for CONFIG SET. The last two have a line for each argument.
 *
 * A CONFIG SET that is refused must change nothing, and a rewritten file must give the running values. */
#include <errno.h>
#include <glob.h>

#include "server/config/registry.h"
#include "server/config/value.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scratch.h"

#define MARK SLICE("@@")

/* The loader opens files with fopen and glob. The linker puts these in their place, so that nothing exists for it but
 * the scratch directory. */
static bool is_outside(const char *path) {
    if (!scratch_path()) return false;
    if (starts_with(path, scratch_path()) && path[strlen(scratch_path())] == '/') path += strlen(scratch_path()) + 1;
    while (starts_with(path, "./")) path += 1 + strspn(path + 1, "/");
    return strchr(path, '/') || strcmp(path, "..") == 0;
}

/* NOLINTBEGIN(bugprone-reserved-identifier) */
__typeof__(fopen) __real_fopen64, __wrap_fopen64;
__typeof__(glob) __real_glob64, __wrap_glob64;

/* libFuzzer writes its findings through here too. */
FILE *__wrap_fopen64(const char *path, const char *mode) {
    if (*mode != 'r' || !is_outside(path)) return __real_fopen64(path, mode);
    errno = ENOENT;
    return NULL;
}

int __wrap_glob64(const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *matches) {
    *matches = (glob_t){0};
    return is_outside(pattern) ? GLOB_NOMATCH : __real_glob64(pattern, flags, on_error, matches);
}
/* NOLINTEND(bugprone-reserved-identifier) */

static buffer describe(const settings *settings) {
    buffer text = {0};
    list_each (each, &settings->config->settings, setting, node) {
        if (each->treatment != HONOURED) continue;
        buffer_print(&text, "\n%s ", each->row->name);
        value_format(each->row, each->value, &text);
    }
    return text;
}

static void expect_values(const settings *settings, const buffer *expected) {
    buffer actual = describe(settings);
    EXPECT_SLICE(buffer_slice(&actual), buffer_slice(expected));
    buffer_free(&actual);
}

static bool load(settings *settings, slice flags, buffer *problem) {
    buffer text = {0}, arguments = {0};
    buffer_print(&text, "main.conf\n%.*s", (int)flags.length, flags.data);
    for (char *rest = (char *)buffer_text(&text), *line; (line = strtok_r(rest, "\n", &rest));)
        *BUFFER_PUSH(&arguments, char *) = line;
    bool is_loaded =
        config_load(settings->config, (int)BUFFER_COUNT(&arguments, char *), BUFFER_ITEMS(&arguments, char *), problem);
    EXPECT(is_loaded == !problem->length);
    buffer_free(&text);
    buffer_free(&arguments);
    return is_loaded;
}

static void set(settings *settings, slice lines) {
    buffer words = {0}, problem = {0}, before = describe(settings);
    while (lines.length) *BUFFER_PUSH(&words, slice) = take_until(&lines, SLICE("\n"));
    size_t pairs = BUFFER_COUNT(&words, slice) / 2;
    if (pairs && !config_set(settings->config, BUFFER_ITEMS(&words, slice), pairs, &problem))
        expect_values(settings, &before);
    buffer_free(&words);
    buffer_free(&problem);
    buffer_free(&before);
}

/* It may refuse, if the files only loaded thanks to the flags. */
static void rewrite(const settings *running, bool has_flags) {
    buffer problem = {0};
    if (config_rewrite(running->config, &problem)) {
        settings *restarted = settings_create();
        if (!load(restarted, SLICE(""), &problem)) ck_abort_msg("After a rewrite: %s", buffer_text(&problem));
        buffer values = describe(running);
        expect_values(restarted, &values);
        buffer_free(&values);
        settings_destroy(restarted);
    } else {
        ck_assert_msg(has_flags, "%s", buffer_text(&problem));
    }
    buffer_free(&problem);
}

void fuzz_try(slice input) {
    scratch_enter();
    scratch_write("main.conf", take_until(&input, MARK));
    scratch_write("other.conf", take_until(&input, MARK));
    slice flags = take_until(&input, MARK);

    settings *settings = settings_create();
    buffer problem = {0};
    if (load(settings, flags, &problem)) {
        set(settings, input);
        rewrite(settings, flags.length);
    }
    buffer_free(&problem);
    settings_destroy(settings);
    scratch_leave();
}

void fuzz_prepare(void) {
    enum { OPTIONS_PER_SEED = 4 };
    fuzz_offer_words("@@ include other.conf main.conf *.conf yes no 100mb 50% \"\" \\x00 \xef\xbb\xbf \r\n -- #");
    fuzz_offer_seed(
        SLICE("# A cache\r\nport 7000\r\ninclude other.conf\r\n@@maxmemory 1gb\n@@--hz\n20@@maxmemory\n50%"));
    fuzz_offer_seed(
        SLICE("dir .\ninclude o*.conf\nrequirepass \"a\\x00 b\"\n@@slaveof 'host' 1\n@@@@requirepass\n#\""));
    fuzz_offer_seed(SLICE("save 900 1\nsave 60 5\nuser default on nopass ~* &* +@all\n@@@@--save\n@@bind\n::1 -*"));
    fuzz_offer_seed(SLICE("default-ttl a:* 60\ndefault-ttl [^b]\\? 5\n@@@@--max-ttl\n*\n9@@default-ttl\n* 1 x 2"));
    fuzz_offer_seed(SLICE("client-output-buffer-limit pubsub 1mb 0 0\n@@@@@@client-output-buffer-limit\nnormal 1 2 3"));

    settings *settings = settings_create();
    buffer file = {0}, changes = {0};
    int count = 0;
    list_each (each, &settings->config->settings, setting, node) {
        const option *row = each->row;
        fuzz_offer_word(slice_of(row->name));
        for (const char *const *choice = row->choices; choice && *choice; choice++) fuzz_offer_word(slice_of(*choice));
        if (each->treatment != HONOURED) continue;
        buffer_print(&file, "%s \"%s\"\n", row->name, row->initial);
        if (!(row->flags & OPTION_AT_START_ONLY)) buffer_print(&changes, "%s\n%s\n", row->name, row->initial);
        if (++count % OPTIONS_PER_SEED) continue;
        buffer_print(&file, "@@@@@@%s", buffer_text(&changes));
        fuzz_offer_seed(buffer_slice(&file));
        buffer_free(&file);
        buffer_free(&changes);
    }
    buffer_free(&file);
    buffer_free(&changes);
    settings_destroy(settings);
}
