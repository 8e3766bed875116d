/* Reads the configuration file and the flags. A flag is a line of the file with its words already split. */
#include "server/config/load.h"

#include <ctype.h>
#include <errno.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/words.h"
#include "server/config/check.h"
#include "server/config/directive.h"
#include "server/config/value.h"

/* The last two count all files together, so that includes cannot multiply the work. */
enum { INCLUDE_DEPTH_LIMIT = 16, FILE_COUNT_LIMIT = 4096, TEXT_LIMIT_BYTES = 16 * MIB };

typedef struct loader {
    config *config;
    buffer *problem;
    int depth, file_count;
    size_t text_bytes;
    buffer *mentions;      /* only in config_reread */
    user_lines *user_file; /* only for an `aclfile`, which needs no config */
    findings *findings;    /* if set, it takes each problem, and loading goes on */
} loader;

static const char command_line[] = "command line";

static bool load_file(loader *loader, const char *path, const char *origin);

static bool goes_on(const loader *loader) { return findings_take(loader->findings, loader->problem); }

static int stop_unless_missing(const char *path, int error) {
    (void)path;
    return error != ENOENT && error != ENOTDIR;
}

/* A pattern may match nothing, as an empty conf.d does. */
static bool load_matches(loader *loader, const char *pattern, const char *origin) {
    glob_t matches;
    int status = glob(pattern, 0, stop_unless_missing, &matches);
    bool loaded = status == 0 || status == GLOB_NOMATCH ||
                  fail_at(loader->problem, origin, "cannot list '%s': %s", pattern, strerror(errno));
    for (size_t i = 0; status == 0 && loaded && i < matches.gl_pathc; i++)
        loaded = load_file(loader, matches.gl_pathv[i], origin) || goes_on(loader);
    globfree(&matches);
    return loaded;
}

/* Where a relative include starts from, with a slash after it unless it is the current directory. */
static void print_base(const loader *loader, buffer *base) {
    /* Redis enters `dir` as soon as it reads that line, so later paths are relative to it. */
    const setting *directory = config_find(loader->config, SLICE("dir"));
    if (directory && directory->origin.length) {
        value_format(directory->row, directory->value, base);
        buffer_append_byte(base, '/');
    }
    if (loader->mentions && !slice_starts_with(buffer_slice(base), SLICE("/")))
        buffer_insert(base, 0, buffer_slice(&loader->config->start_directory));
}

static bool include(loader *loader, const directive *directive) {
    slice wanted = directive->values[0];
    buffer path = {0};
    if (!slice_starts_with(wanted, SLICE("/"))) print_base(loader, &path);
    size_t base_length = path.length;
    buffer_append(&path, wanted);

    /* Only what the directive says is a pattern, so wildcards in the base directory's name are escaped. */
    bool is_pattern = strpbrk(buffer_text(&path) + base_length, "*?[");
    while (is_pattern && base_length--)
        if (strchr("*?[\\", path.data[base_length])) buffer_insert(&path, base_length, SLICE("\\"));
    bool loaded;
    if (is_pattern)
        loaded = load_matches(loader, buffer_text(&path), directive->origin);
    else
        loaded = load_file(loader, buffer_text(&path), directive->origin);
    buffer_free(&path);
    return loaded;
}

static bool add_user(loader *loader, user_lines *lines, const directive *directive, slice line) {
    if (!directive->count) return fail_at(loader->problem, directive->origin, "'user' needs a name");
    const user_line *added = user_lines_add(lines, directive->origin, directive->values, directive->count);
    if (loader->mentions) *BUFFER_PUSH(loader->mentions, mention) = (mention){NULL, line, added};
    return true;
}

static bool add_renaming(loader *loader, const directive *directive) {
    if (directive->count != 2)
        return fail_at(loader->problem, directive->origin,
                       "'rename-command' takes a command and its new name, or \"\" to disable it");
    user_lines_add(&loader->config->renamings, directive->origin, directive->values, directive->count);
    return true;
}

/* A refused directive without a default, such as `loadmodule`, cannot be reset. So a check names each of its lines. */
static bool check_lasting_support(loader *loader, const directive *directive) {
    const setting *setting = loader->findings ? config_find(loader->config, directive->name) : NULL;
    return !setting || setting->treatment != REFUSED || setting->row->initial ||
           fail_at(loader->problem, directive->origin, "cannot honour '%s': %s", setting->row->name,
                   setting->row->help);
}

/* `words` holds at least the name. `line` is the directive's text if config_reread found it in the main file, and
 * otherwise empty. */
static bool load_directive(loader *loader, const buffer *words, slice line, const char *origin) {
    const slice *first = BUFFER_ITEMS(words, slice);
    directive directive = {origin, *first, first + 1, BUFFER_COUNT(words, slice) - 1};
    if (slice_is(directive.name, "user"))
        return add_user(loader, loader->user_file ? loader->user_file : &loader->config->user_lines, &directive, line);
    if (loader->user_file) return fail_at(loader->problem, origin, "the line should start with the word 'user'");
    if (slice_is(directive.name, "rename-command")) return add_renaming(loader, &directive);
    if (loader->mentions)
        *BUFFER_PUSH(loader->mentions, mention) = (mention){config_find(loader->config, directive.name), line};
    if (slice_is(directive.name, "include"))
        return directive_check_count(&directive, false, loader->problem) && include(loader, &directive);
    return directive_apply(loader->config, &directive, loader->problem) && check_lasting_support(loader, &directive);
}

static bool split_at_spaces(slice line, buffer *words) {
    for (size_t start = 0, at = 0; at <= line.length; at++) {
        if (at < line.length && !isspace((unsigned char)line.data[at])) continue;
        if (at > start) *BUFFER_PUSH(words, slice) = (slice){line.data + start, at - start};
        start = at + 1;
    }
    return true;
}

/* The words point into `text`, which starts out empty. */
static bool split(loader *loader, slice line, const char *origin, buffer *text, buffer *words) {
    if (loader->user_file) return split_at_spaces(line, words);
    return words_split(line, buffer_reserve(text, line.length), words) ||
           fail_at(loader->problem, origin, "a quote is left open, or is closed in the middle of a word");
}

static bool load_line(loader *loader, slice line, const char *origin) {
    if (memchr(line.data, '\0', line.length))
        return fail_at(loader->problem, origin, "the line holds a NUL byte; save the file as UTF-8 text");

    /* Files that were joined together have byte-order marks in the middle too. */
    line = slice_without_byte_order_mark(line);
    while (line.length && isspace((unsigned char)line.data[0])) line = slice_after(line, 1);
    if (!line.length || line.data[0] == '#') return true;

    buffer text = {0}, words = {0};
    bool loaded = split(loader, line, origin, &text, &words) &&
                  load_directive(loader, &words, loader->depth ? SLICE("") : line, origin);
    buffer_free(&text);
    buffer_free(&words);
    return loaded;
}

slice config_take_line(slice *rest) {
    slice line = {rest->data, 0};
    while (line.length < rest->length && line.data[line.length] != '\n' && line.data[line.length] != '\r')
        line.length++;
    *rest = slice_after(*rest, line.length);
    if (slice_starts_with(*rest, SLICE("\r"))) *rest = slice_after(*rest, 1);
    if (slice_starts_with(*rest, SLICE("\n"))) *rest = slice_after(*rest, 1);
    return line;
}

static bool load_lines(loader *loader, slice rest, const char *path) {
    buffer origin = {0};
    bool loaded = true;
    for (size_t number = 1; loaded && rest.length; number++) {
        buffer_clear(&origin);
        buffer_print(&origin, "%s:%zu", path, number);
        loaded = load_line(loader, config_take_line(&rest), buffer_text(&origin)) || goes_on(loader);
    }
    buffer_free(&origin);
    return loaded;
}

static bool read_stream(loader *loader, FILE *file, const char *path, const char *origin, buffer *text) {
    while (!feof(file) && !ferror(file) && loader->text_bytes <= TEXT_LIMIT_BYTES) {
        size_t count = fread(buffer_reserve(text, BUFSIZ), 1, BUFSIZ, file);
        text->length += count;
        loader->text_bytes += count;
    }
    if (ferror(file)) return fail_at(loader->problem, origin, "cannot read '%s': %s", path, strerror(errno));
    return loader->text_bytes <= TEXT_LIMIT_BYTES ||
           fail_at(loader->problem, origin, "'%s' takes the configuration past %zu MiB", path, TEXT_LIMIT_BYTES / MIB);
}

static bool read_file(loader *loader, const char *path, const char *origin, buffer *text) {
    /* A running node cannot wait for a writer. */
    struct stat status;
    if ((loader->mentions || loader->user_file) && stat(path, &status) == 0 && S_ISFIFO(status.st_mode))
        return fail_at(loader->problem, origin, "'%s' is a pipe, which cannot be read again", path);

    FILE *file = fopen(path, "rbe");
    if (!file) return fail_at(loader->problem, origin, "cannot read '%s': %s", path, strerror(errno));
    bool is_read = read_stream(loader, file, path, origin, text);
    fclose(file);
    return is_read;
}

static bool load_standard_input(loader *loader) {
    static const char name[] = "standard input";
    buffer text = {0};
    bool loaded =
        read_stream(loader, stdin, name, command_line, &text) && load_lines(loader, buffer_slice(&text), name);
    buffer_free(&text);
    return loaded;
}

static bool load_file(loader *loader, const char *path, const char *origin) {
    if (loader->depth > INCLUDE_DEPTH_LIMIT)
        return fail_at(loader->problem, origin, "includes are nested more than %d deep; does '%s' include itself?",
                       INCLUDE_DEPTH_LIMIT, path);
    if (++loader->file_count > FILE_COUNT_LIMIT)
        return fail_at(loader->problem, origin, "'%s' takes the configuration past %d files", path, FILE_COUNT_LIMIT);

    buffer text = {0};
    loader->depth++;
    bool loaded = read_file(loader, path, origin, &text) && load_lines(loader, buffer_slice(&text), path);
    loader->depth--;
    buffer_free(&text);
    return loaded;
}

static bool load_main_file(loader *loader, const char *path) {
    /* Not realpath: a link to the file may be pointed elsewhere while the node runs. */
    buffer *start = &loader->config->start_directory;
    char *directory = get_current_dir_name();
    if (directory) buffer_print(start, "%s/", directory);
    free(directory);
    buffer_print(&loader->config->file_path, "%s%s", path[0] == '/' ? "" : buffer_text(start), path);
    return load_file(loader, path, command_line);
}

static bool is_flag(const char *argument) { return slice_starts_with(slice_of(argument), SLICE("--")); }

/* A value that is one word, such as a password, may look like a flag. */
static bool awaits_only_value(const loader *loader, const buffer *words) {
    if (BUFFER_COUNT(words, slice) != 1) return false;
    const setting *setting = config_find(loader->config, *BUFFER_ITEMS(words, slice));
    return setting && !(setting->row->flags & OPTION_MANY_WORDS);
}

/* Takes the flag at `*next`, and its values. Some may be in the flag's own argument, as in "--port 7000". */
static bool load_flag(loader *loader, char ***next, char **end) {
    buffer text = {0}, words = {0};
    bool loaded = split(loader, slice_of(*(*next)++ + 2), command_line, &text, &words) &&
                  (words.length || fail_at(loader->problem, command_line, "'--' needs the name of a directive"));
    if (loaded) {
        while (*next < end && (!is_flag(**next) || awaits_only_value(loader, &words)))
            *BUFFER_PUSH(&words, slice) = slice_of(*(*next)++);

        /* Shells and container tools tend to lose the empty argument of `--save ""`. */
        if (BUFFER_COUNT(&words, slice) == 1 && slice_is(*BUFFER_ITEMS(&words, slice), "save"))
            *BUFFER_PUSH(&words, slice) = SLICE("");
        loaded = load_directive(loader, &words, SLICE(""), command_line);
    }
    buffer_free(&text);
    buffer_free(&words);
    return loaded;
}

/* Fails if a refused directive has a value that Lapse cannot honour. This comes last, because a later line or a flag
 * may reset the value, as `--cluster-enabled no` does. So may CONFIG REWRITE after config_reread, if the directive has
 * a default. */
static bool check_support(loader *loader) {
    buffer reason = {0};
    bool is_supported = true;
    list_each (each, &loader->config->settings, setting, node) {
        if (loader->mentions && each->row->initial) continue;
        if (!each->origin.length || setting_is_supported(each, &reason)) continue;
        is_supported = fail_at(loader->problem, buffer_text(&each->origin), "cannot honour '%s': %s", each->row->name,
                               buffer_text(&reason)) ||
                       goes_on(loader);
        if (!is_supported) break;
        buffer_clear(&reason);
    }
    buffer_free(&reason);
    return is_supported;
}

/* Takes a "-" off either end of the flags. One right behind the name of a flag is that flag's value. */
static bool take_dash(char ***next, char ***end) {
    if (*next == *end) return false;
    if (strcmp(**next, "-") == 0) {
        ++*next;
        return true;
    }
    char **last = *end - 1;
    if (strcmp(*last, "-") != 0 || (is_flag(last[-1]) && !strchr(last[-1], ' '))) return false;
    *end = last;
    return true;
}

static bool load_arguments(loader *loader, int count, char **arguments) {
    char **next = arguments, **end = arguments + count;
    if (next < end && (*next)[0] != '-' && !load_main_file(loader, *next++) && !goes_on(loader)) return false;
    if (take_dash(&next, &end) && !load_standard_input(loader) && !goes_on(loader)) return false;
    if (next < end && !is_flag(*next))
        return fail_at(loader->problem, command_line,
                       "expected one file at most, then flags such as --port 7000; see --help");
    while (next < end)
        if (!load_flag(loader, &next, end) && !goes_on(loader)) return false;
    return check_support(loader);
}

bool config_load(config *config, int count, char **arguments, buffer *problem) {
    return load_arguments(&(loader){config, problem}, count, arguments);
}

void config_check(config *config, int count, char **arguments, findings *findings) {
    buffer problem = {0};
    loader loader = {config, &problem, .findings = findings};
    if (!load_arguments(&loader, count, arguments)) goes_on(&loader);
    buffer_free(&problem);
}

bool user_lines_read(user_lines *lines, const char *path, const char *origin, buffer *problem, findings *findings) {
    return load_file(&(loader){.problem = problem, .user_file = lines, .findings = findings}, path, origin);
}

bool config_text_fits(size_t bytes, buffer *problem) {
    if (bytes > TEXT_LIMIT_BYTES) buffer_print(problem, "the file would be over %zu MiB", TEXT_LIMIT_BYTES / MIB);
    return bytes <= TEXT_LIMIT_BYTES;
}

bool config_reread(config *blank, buffer *text, buffer *mentions, buffer *problem) {
    loader loader = {blank, problem, .mentions = mentions};
    const char *path = config_file_path(blank);
    return read_file(&loader, path, path, text) && load_lines(&loader, buffer_slice(text), path) &&
           check_support(&loader);
}
