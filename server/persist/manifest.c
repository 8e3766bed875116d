#include "server/persist/manifest.h"

#include "common/number.h"
#include "common/words.h"

typedef struct manifest {
    buffer *names;
    bool has_base;
    int64_t last_sequence; /* of the files that follow the base */
} manifest;

static const char *add_file(manifest *manifest, slice name, slice type, int64_t sequence) {
    if (slice_equals(type, SLICE("h"))) return NULL;
    if (name.length > NAME_MAX || memchr(name.data, '/', name.length) || memchr(name.data, '\0', name.length))
        return "a file's name must be no path, and of at most 255 bytes";
    file_name added = {0};
    slice_copy(added.text, name);
    if (slice_equals(type, SLICE("b"))) {
        if (manifest->has_base) return "there is a second base file";
        manifest->has_base = true;
        buffer_insert(manifest->names, 0, (slice){(const char *)&added, sizeof added});
    } else if (slice_equals(type, SLICE("i"))) {
        if (sequence <= manifest->last_sequence) return "the files are not in the order of their 'seq'";
        manifest->last_sequence = sequence;
        *BUFFER_PUSH(manifest->names, file_name) = added;
    } else {
        return "the type must be b, i or h";
    }
    return NULL;
}

/* The words are pairs of a field and its value. Other fields, such as Redis 8's `startoffset`, are of no use here. */
static const char *read_words(manifest *manifest, const slice *words, size_t count) {
    slice name = {0}, type = {0};
    int64_t sequence = 0;
    for (size_t i = 0; i + 1 < count; i += 2) {
        if (slice_is(words[i], "file")) name = words[i + 1];
        if (slice_is(words[i], "type")) type = words[i + 1];
        if (slice_is(words[i], "seq") && !parse_integer(words[i + 1], &sequence)) sequence = 0;
    }
    if (count % 2 || !name.length || !type.length || sequence <= 0)
        return "it must be 'file NAME seq NUMBER type TYPE'";
    return add_file(manifest, name, type, sequence);
}

static const char *read_line(manifest *manifest, slice line) {
    if (slice_starts_with(line, SLICE("#"))) return NULL;
    buffer text = {0}, words = {0};
    const char *fault = words_split(line, buffer_reserve(&text, line.length), &words) ? NULL : "a quote is left open";
    if (!fault && words.length) fault = read_words(manifest, BUFFER_ITEMS(&words, slice), BUFFER_COUNT(&words, slice));
    buffer_free(&text);
    buffer_free(&words);
    return fault;
}

bool manifest_parse(slice text, buffer *names, buffer *problem) {
    manifest manifest = {names};
    text = slice_without_byte_order_mark(text);
    for (size_t number = 1; text.length; number++) {
        const char *fault = read_line(&manifest, slice_take_until(&text, SLICE("\n")));
        if (!fault) continue;
        buffer_print(problem, "line %zu: %s", number, fault);
        return false;
    }
    if (!names->length) buffer_print(problem, "it names no file");
    return names->length;
}
