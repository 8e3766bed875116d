/* A random sample of the requests that read or write keys. Under a light load it has all of them. Under a heavier one
 * it takes a few thousand a second, and gives each the number of requests that it stands for. A large request or reply
 * is likelier to be taken, and stands for fewer, so that a rare but large value is not overlooked. */
#pragma once

#include "server/insight/base.h"

typedef struct request_sample {
    insight_host *host;
    void (*take)(void *context, const key_event *event);
    void *context;

    generator generator;
    int64_t interval; /* the mean distance between samples, in units of call_sample_cost */
    int64_t period_ends_ms;
    size_t taken; /* in this period, since the interval last changed */
} request_sample;

/* For the dispatcher's `sample.note`. */
void request_sample_note(request_sample *sample, const call *call, size_t reply_bytes);

/* Takes more of the requests again once the load has fallen. It is called in every turn. */
void request_sample_follow_load(request_sample *sample);
