#include "server/node/routes.h"

#include "server/monitor/exposition.h"
#include "server/monitor/page_files.h"
#include "server/node/node.h"

#define PLAIN_TEXT "text/plain; charset=utf-8"
#define JAVASCRIPT "text/javascript; charset=utf-8"

/* Enough for a page that is open to miss a few polls. */
enum { RECENT_SECONDS = 5 };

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

static bool fill_lag(const node *node, buffer *body) {
    page_write(node, LAG_HISTORY_SECONDS, body);
    return true;
}

static bool fill_recent_lag(const node *node, buffer *body) {
    page_write(node, RECENT_SECONDS, body);
    return true;
}

static const route routes[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", fill_metrics},
    {"/healthz", PLAIN_TEXT, fill_health},
    {"/readyz", PLAIN_TEXT, fill_readiness},
    {"/lag", PLAIN_TEXT, fill_lag},
    {"/lag/recent", PLAIN_TEXT, fill_recent_lag},
    {"/", "text/html; charset=utf-8", .constant = PAGE_INDEX_HTML},
    {"/icon.svg", "image/svg+xml", .constant = PAGE_ICON_SVG},
    {"/page.css", "text/css; charset=utf-8", .constant = PAGE_PAGE_CSS},
    {"/dom.js", JAVASCRIPT, .constant = PAGE_DOM_JS},
    {"/figures.js", JAVASCRIPT, .constant = PAGE_FIGURES_JS},
    {"/format.js", JAVASCRIPT, .constant = PAGE_FORMAT_JS},
    {"/graph.js", JAVASCRIPT, .constant = PAGE_GRAPH_JS},
    {"/model.js", JAVASCRIPT, .constant = PAGE_MODEL_JS},
    {"/page.js", JAVASCRIPT, .constant = PAGE_PAGE_JS},
    {"/replicas.js", JAVASCRIPT, .constant = PAGE_REPLICAS_JS},
    {"/topology.js", JAVASCRIPT, .constant = PAGE_TOPOLOGY_JS},
};

const route *route_find(const char *path) {
    for (const route *each = routes; each < routes + COUNT_OF(routes); each++)
        if (strcmp(each->path, path) == 0) return each;
    return NULL;
}
