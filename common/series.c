/* Formats Prometheus samples, with their labels and histogram buckets. */
#include "common/series.h"

#include <stdio.h>

enum { US_PER_SECOND = 1000000 };

static void append_escaped(buffer *text, const char *value) {
    for (; *value; value++) {
        if (*value == '\\' || *value == '"' || *value == '\n') buffer_append_byte(text, '\\');
        buffer_append_byte(text, (char)(*value == '\n' ? 'n' : *value));
    }
}

/* Writes a sample's name and labels. `bound` is the upper bound of a histogram's bucket, or NULL. */
static void begin_sample(const series *series, const char *suffix, const char *const *label_values, const char *bound) {
    buffer *text = series->text;
    buffer_append(text, series->name);
    buffer_append(text, (slice){suffix, strlen(suffix)});
    size_t opening = text->length;
    if (series->fixed_labels.length) {
        buffer_append_byte(text, ',');
        buffer_append(text, series->fixed_labels);
    }
    for (const char *name = series->labels; name && *name;) {
        size_t length = strcspn(name, ",");
        buffer_append_byte(text, ',');
        buffer_append(text, (slice){name, length});
        buffer_append(text, SLICE("=\""));
        append_escaped(text, *label_values++);
        buffer_append_byte(text, '"');
        name += length + (name[length] == ',');
    }
    if (bound) buffer_print(text, ",le=\"%s\"", bound);
    if (text->length > opening) {
        text->data[opening] = '{';
        buffer_append_byte(text, '}');
    }
    buffer_append_byte(text, ' ');
}

static void end_sample(buffer *text, int64_t value, int64_t per_unit) {
    if (per_unit > 1)
        buffer_print(text, "%.16g\n", (double)value / (double)per_unit);
    else
        buffer_print(text, "%" PRId64 "\n", value);
}

void series_add(series *series, const char *const *label_values, int64_t value) {
    begin_sample(series, "", label_values, NULL);
    end_sample(series->text, value, series->per_unit);
}

void series_add_histogram(series *series, const char *const *label_values, const histogram *durations_us) {
    for (uint64_t rest = series->bounds_us; rest; rest &= rest - 1) {
        uint64_t bound_us = rest & -rest;
        char bound[32];
        snprintf(bound, sizeof bound, "%" PRIu64 ".%06" PRIu64, bound_us / US_PER_SECOND, bound_us % US_PER_SECOND);
        begin_sample(series, "_bucket", label_values, bound);
        end_sample(series->text, (int64_t)histogram_count_up_to(durations_us, bound_us), 1);
    }
    begin_sample(series, "_bucket", label_values, "+Inf");
    end_sample(series->text, (int64_t)durations_us->count, 1);
    begin_sample(series, "_sum", label_values, NULL);
    end_sample(series->text, (int64_t)durations_us->sum, US_PER_SECOND);
    begin_sample(series, "_count", label_values, NULL);
    end_sample(series->text, (int64_t)durations_us->count, 1);
}
