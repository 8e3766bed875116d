/* The options of the command logs and of latency tracking. */
#include "server/monitor/settings.h"

#include "common/number.h"

static const char *parse_percentiles(void *value, slice text) {
    percentiles parsed = {0};
    while (text.length) {
        const char *space = memchr(text.data, ' ', text.length);
        slice word = space ? slice_first(text, (size_t)(space - text.data)) : text;
        text = slice_after(text, word.length + (space != NULL));
        if (!word.length) continue;
        double percent;
        if (parsed.count == PERCENTILE_LIMIT || !parse_double(word, &percent) || percent < 0 || percent > 100)
            return "it takes up to 32 numbers from 0 to 100";
        parsed.values[parsed.count++] = percent;
    }
    *(percentiles *)value = parsed;
    return NULL;
}

static void format_percentiles(const void *value, buffer *text) {
    const percentiles *percentiles = value;
    for (size_t i = 0; i < percentiles->count; i++) buffer_print(text, i ? " %.10g" : "%.10g", percentiles->values[i]);
}

#define AT(field) offsetof(monitor_options, field)

const option monitor_option_table[] = {
    {"slowlog-log-slower-than", OPTION_INTEGER, AT(logs[SLOW_COMMANDS].threshold), "10000", -1,
     .aliases = "commandlog-execution-slower-than",
     .help = "The microseconds from which a command goes into the slow log. 0 is every command, and -1 none."},
    {"slowlog-max-len", OPTION_INTEGER, AT(logs[SLOW_COMMANDS].length), "128",
     .aliases = "commandlog-slow-execution-max-len", .help = "The entries that the slow log keeps."},
    {"commandlog-request-larger-than", OPTION_INTEGER, AT(logs[LARGE_REQUESTS].threshold), "1048576", -1,
     .help = "The bytes from which `COMMANDLOG` notes a request. -1 is never."},
    {"commandlog-large-request-max-len", OPTION_INTEGER, AT(logs[LARGE_REQUESTS].length), "128",
     .help = "The large requests that it keeps."},
    {"commandlog-reply-larger-than", OPTION_INTEGER, AT(logs[LARGE_REPLIES].threshold), "1048576", -1,
     .help = "The bytes from which `COMMANDLOG` notes a reply. -1 is never."},
    {"commandlog-large-reply-max-len", OPTION_INTEGER, AT(logs[LARGE_REPLIES].length), "128",
     .help = "The large replies that it keeps."},
    {"latency-monitor-threshold", OPTION_INTEGER, AT(spike_ms), "0",
     .help = "The milliseconds from which `LATENCY` notes a command. 0 is never."},
    {"latency-tracking", OPTION_BOOLEAN, AT(shows_latency), "yes",
     .help = "Whether `INFO latencystats` and `LATENCY HISTOGRAM` show anything."},
    {"latency-tracking-info-percentiles", OPTION_CUSTOM, AT(percentiles), "50 99 99.9", .flags = OPTION_MANY_WORDS,
     .parse = parse_percentiles, .format = format_percentiles, .help = "The percentiles in `INFO latencystats`."},
    {0},
};
