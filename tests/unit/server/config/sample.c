#include "tests/unit/server/config/sample.h"

#include <ftw.h>
#include <stdlib.h>
#include <unistd.h>

#define AT(field) offsetof(sample_options, field)

static const char *const policies[] = {"noeviction", "allkeys-lru", "volatile-lru", NULL};

static const char *parse_quotas(void *quotas, slice text) {
    for (size_t at = 0; at + 2 < text.length; at += 4) ((char *)quotas)[text.data[at] == 'b'] = text.data[at + 2];
    return NULL;
}

static void format_quotas(const void *quotas, buffer *text) {
    buffer_print(text, "a %c b %c", ((const char *)quotas)[0], ((const char *)quotas)[1]);
}

static const option table[] = {
    {"replica-serve-stale-data", OPTION_BOOLEAN, AT(serves_stale), "yes", .help = "Stale."},
    {"maxmemory-policy", OPTION_CHOICE, AT(policy), "noeviction", .choices = policies, .help = "Policy."},
    {"hz", OPTION_INTEGER, AT(hz), "10", 1, 500, .aliases = "hertz ticks", .help = "Pace."},
    {"maxmemory", OPTION_BYTES, AT(maxmemory_bytes), "0", .help = "Limit."},
    {"masterauth", OPTION_TEXT, AT(password), "", .flags = OPTION_SECRET, .help = "Password."},
    {"bind", OPTION_TEXT, AT(addresses), "*", .flags = OPTION_MANY_WORDS, .help = "Addresses."},
    {"dir", OPTION_TEXT, AT(directory), ".", .flags = OPTION_AT_START_ONLY, .help = "Directory."},
    {"quota", OPTION_CUSTOM, AT(quotas), "a 0 b 0", .flags = OPTION_MANY_WORDS | OPTION_LINE_PER_SUBJECT,
     .parse = parse_quotas, .format = format_quotas, .help = "Quotas."},
    {0},
};

sample_options sample;
config *registry;

static buffer answer;
static char *scratch, *home;

void sample_start(void) {
    home = get_current_dir_name();
    scratch = strdup("/tmp/lapse-config-XXXXXX");
    ck_assert(mkdtemp(scratch) && chdir(scratch) == 0);
    sample = (sample_options){0};
    registry = config_create();
    config_register(registry, table, &sample);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

void sample_stop(void) {
    config_destroy(registry);
    buffer_free(&answer);
    ck_assert(chdir(home) == 0 && nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS) == 0);
    free(scratch);
    free(home);
}

void write_file(const char *path, const char *text) {
    FILE *file = fopen(path, "w");
    ck_assert(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

const char *sample_load(char **arguments) {
    int count = 0;
    while (arguments[count]) count++;
    buffer_clear(&answer);
    bool loaded = config_load(registry, count, arguments, &answer);
    ck_assert(loaded == (answer.length == 0));
    return buffer_text(&answer);
}

const char *load_text(const char *text) {
    write_file("main.conf", text);
    return load("main.conf");
}

const char *sample_set(char **words) {
    slice pairs[8];
    size_t count = 0;
    for (; words[count]; count++) pairs[count] = slice_of(words[count]);
    buffer_clear(&answer);
    bool is_set = config_set(registry, pairs, count / 2, &answer);
    ck_assert(is_set == (answer.length == 0));
    return buffer_text(&answer);
}

static void print_pair(void *text, slice name, slice value) {
    buffer_print(text, "%.*s=%.*s;", SLICE_QUOTE(name), SLICE_QUOTE(value));
}

const char *get(const char *pattern) {
    buffer_clear(&answer);
    config_get(registry, (slice[]){slice_of(pattern)}, 1, print_pair, &answer);
    return buffer_text(&answer);
}
