/* A primary that is about to stop asks a Sentinel to promote a replica first, which spares its clients the time that
 * Sentinel would take to miss it. It asks again twice a second, since Sentinel may be busy with an earlier switch, have
 * an old view of the replicas, or choose one that stops too.
 *
 * Any client can publish a hello, so an address from one is sent nothing but SENTINEL FAILOVER. The password goes only
 * to the addresses in the options. */
#pragma once

#include "common/log.h"
#include "common/option.h"
#include "replication/link.h"
#include "server/pubsub/sentinel_hello.h"

typedef struct sentinel_addresses {
    char text[CUSTOM_VALUE_BYTES]; /* pairs of a host and a port, separated by spaces */
} sentinel_addresses;

typedef struct sentinel_options {
    sentinel_addresses addresses;
    buffer user, password;
} sentinel_options;

extern const option sentinel_option_table[];

typedef struct switch_request {
    const sentinel_options *options;
    const known_sentinels *sentinels;
    const logger *logger;
    transport *(*dial)(void *context, const endpoint *address);
    void *context;

    sentinel_hello targets[SENTINEL_LIMIT];
    size_t target_count, tried_count;
    bool sends_password, has_given_up;
    frame_link link;
    int64_t dialled_ms;
    int awaited_replies;
} switch_request;

void switch_request_begin(switch_request *request);

/* In each turn in which the node leads. Returns false once a Sentinel has refused for good, or none can be reached. */
bool switch_request_run(switch_request *request, int64_t now_ms);

void switch_request_end(switch_request *request);
