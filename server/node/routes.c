#include "server/node/routes.h"

#include "server/monitor/exposition.h"
#include "server/node/node.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"

static bool fill_metrics(const node *node, buffer *body) {
    exposition_print(&node->info, body);
    return true;
}

static bool fill_health(const node *node, buffer *body) {
    (void)node;
    buffer_append(body, SLICE("ok\n"));
    return true;
}

/* Why a read would not be answered now, or NULL. */
static const char *obstacle(const node *node) {
    const dispatcher *dispatcher = node->dispatcher;
    if (node->is_stopping) return "stopping";
    if (dispatcher->is_loading) return "loading";
    if (dispatcher->is_busy) return "busy in a script";
    if (dispatcher->is_primary_down) return "the link to the primary is down";
    if (dispatcher_is_stale(dispatcher)) return "staler than replica-max-staleness-ms";
    return NULL;
}

static bool fill_readiness(const node *node, buffer *body) {
    const char *reason = obstacle(node);
    buffer_print(body, "%s\n", reason ? reason : "ready");
    return !reason;
}

static const route routes[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", fill_metrics},
    {"/healthz", PLAIN_TEXT, fill_health},
    {"/readyz", PLAIN_TEXT, fill_readiness},
};

const route *route_find(const char *path) {
    for (const route *each = routes; each < routes + COUNT_OF(routes); each++)
        if (strcmp(each->path, path) == 0) return each;
    return NULL;
}
