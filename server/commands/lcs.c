/* LCS: the longest common subsequence of two strings.
 *
 * The textbook table has, at (i, j), the answer for the first i bytes of one string and the first j of the other. Along
 * a row that number rises by 0 or 1, so a row is kept as bits, and one long addition gives the next row (the method of
 * Allison and Dix). That takes a bit per cell and a step per 64 cells, so the limit on memory also bounds the time. */
#include "server/commands/data.h"

/* Enough for two strings of 16,000 bytes. */
#define TABLE_LIMIT_BYTES (32 * MIB)

enum { WORD_BITS = 64, BYTE_VALUES = 256 };

typedef struct lcs_table {
    slice first, second;
    size_t row_words, size_bytes;
    uint64_t *positions; /* for each byte value, a row that marks where `second` has it */
    uint64_t *rows;      /* a row for each prefix of `first`; a bit is clear where the length rises */
} lcs_table;

typedef struct lcs_options {
    bool wants_length, wants_matches, wants_match_lengths;
    int64_t least_match_length;
} lcs_options;

/* A run of bytes that both strings have, with its start in each. */
typedef struct match {
    size_t in_first, in_second, length;
} match;

static void fill_row(uint64_t *row, const uint64_t *above, const uint64_t *positions, size_t words) {
    unsigned __int128 sum = 0;
    for (size_t word = 0; word < words; word++) {
        sum = (sum >> WORD_BITS) + above[word] + (above[word] & positions[word]);
        row[word] = (uint64_t)sum | (above[word] & ~positions[word]);
    }
}

static bool table_build(lcs_table *table, slice first, slice second, meter *meter) {
    if (!first.length || !second.length) first = second = SLICE("");
    size_t words = second.length / WORD_BITS + 1;
    *table = (lcs_table){first, second, words, (BYTE_VALUES + first.length + 1) * words * sizeof(uint64_t)};
    if (table->size_bytes > TABLE_LIMIT_BYTES) return false;

    table->positions = memory_allocate_zeroed(meter, table->size_bytes);
    for (size_t j = 0; j < second.length; j++)
        table->positions[(unsigned char)second.data[j] * words + j / WORD_BITS] |= (uint64_t)1 << j % WORD_BITS;

    uint64_t *row = table->rows = table->positions + BYTE_VALUES * words;
    memset(row, 0xff, words * sizeof *row);
    for (size_t i = 0; i < first.length; i++, row += words)
        fill_row(row + words, row, table->positions + (unsigned char)first.data[i] * words, words);
    return true;
}

static size_t common_length(const lcs_table *table) {
    const uint64_t *last_row = table->rows + table->first.length * table->row_words;
    size_t length = 0;
    for (size_t word = 0; word < table->row_words; word++) length += (size_t)__builtin_popcountll(~last_row[word]);
    return length;
}

static bool rises_at(const lcs_table *table, size_t i, size_t j) {
    return !(table->rows[i * table->row_words + (j - 1) / WORD_BITS] >> (j - 1) % WORD_BITS & 1);
}

/* The walk goes backwards, from an empty match at the ends of the strings. */
static match walk_start(const lcs_table *table) { return (match){table->first.length, table->second.length}; }

static bool walk_to_previous(const lcs_table *table, match *current) {
    size_t i = current->in_first, j = current->in_second, length = 0;
    while (i && j && table->first.data[i - 1] != table->second.data[j - 1]) {
        if (rises_at(table, i, j))
            i--;
        else
            j--;
    }
    for (; i && j && table->first.data[i - 1] == table->second.data[j - 1]; i--, j--) length++;
    *current = (match){i, j, length};
    return length > 0;
}

static void reply_subsequence(reply *reply, const lcs_table *table) {
    buffer text = {.meter = reply->bytes.meter};
    size_t end = common_length(table);
    char *bytes = buffer_extend(&text, end);
    for (match each = walk_start(table); walk_to_previous(table, &each); end -= each.length)
        memcpy(bytes + end - each.length, table->first.data + each.in_first, each.length);
    reply_bulk(reply, buffer_slice(&text));
    buffer_free(&text);
}

static void reply_span(reply *reply, size_t start, size_t length) {
    reply_array(reply, 2);
    reply_integer(reply, (int64_t)start);
    reply_integer(reply, (int64_t)(start + length - 1));
}

static void reply_matches(reply *reply, const lcs_table *table, const lcs_options *options) {
    reply_map(reply, 2);
    reply_text(reply, "matches");
    size_t mark = reply_mark(reply), count = 0;
    for (match each = walk_start(table); walk_to_previous(table, &each);) {
        if ((int64_t)each.length < options->least_match_length) continue;
        reply_array(reply, options->wants_match_lengths ? 3 : 2);
        reply_span(reply, each.in_first, each.length);
        reply_span(reply, each.in_second, each.length);
        if (options->wants_match_lengths) reply_integer(reply, (int64_t)each.length);
        count++;
    }
    reply_header_at(reply, mark, reply_array, count);
    reply_text(reply, "len");
    reply_integer(reply, (int64_t)common_length(table));
}

static bool read_options(call *call, lcs_options *options) {
    for (size_t at = 3; at < call->count; at++) {
        slice word = call->args[at];
        if (slice_is(word, "len")) {
            options->wants_length = true;
        } else if (slice_is(word, "idx")) {
            options->wants_matches = true;
        } else if (slice_is(word, "withmatchlen")) {
            options->wants_match_lengths = true;
        } else if (slice_is(word, "minmatchlen") && at + 1 < call->count) {
            if (!call_integer(call, call->args[++at], &options->least_match_length)) return false;
        } else {
            call_syntax_error(call);
            return false;
        }
    }
    if (!options->wants_length || !options->wants_matches) return true;
    reply_error(call->reply, "ERR If you want both the length and indexes, please just use IDX.");
    return false;
}

static void lcs(call *call) {
    key_ref first = call_find_any(call, call->args[1]), second = call_find_any(call, call->args[2]);
    if ((first.entry && entry_type(first.entry) != TYPE_STRING) ||
        (second.entry && entry_type(second.entry) != TYPE_STRING)) {
        reply_error(call->reply, "ERR The specified keys must contain string values");
        return;
    }
    lcs_options options = {0};
    if (!read_options(call, &options)) return;
    if (!call_has_type(call, &first, TYPE_STRING) || !call_has_type(call, &second, TYPE_STRING)) return;

    lcs_table table;
    if (!table_build(&table, key_ref_string(&first), key_ref_string(&second), call->reply->bytes.meter)) {
        reply_error(call->reply, "ERR Insufficient memory, transient memory for LCS exceeds %zu MiB",
                    TABLE_LIMIT_BYTES / MIB);
        return;
    }
    if (options.wants_length)
        reply_integer(call->reply, (int64_t)common_length(&table));
    else if (options.wants_matches)
        reply_matches(call->reply, &table, &options);
    else
        reply_subsequence(call->reply, &table);
    memory_free(call->reply->bytes.meter, table.positions, table.size_bytes);
}

static const command rows[] = {
    {"lcs", lcs, .arity = -3, .keys = KEYS_BETWEEN(1, 2), .flags = READS,
     .summary = "Find the longest common subsequence of two strings."},
    {0},
};

const command_family lcs_commands = {GROUP_STRING, rows};
