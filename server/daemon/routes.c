/* The table of HTTP paths, and the functions that produce their bodies. */
#include "server/daemon/routes.h"

#include "server/daemon/page_client.h"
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

static bool fill_readiness(const node *node, buffer *body) {
    if (node->shutdown.is_stopping || node->shutdown.is_leaving) {
        buffer_append(body, SLICE("stopping\n"));
        return false;
    }
    bool is_ready = availability_describe(&node->availability, body);
    buffer_append(body, SLICE("\n"));
    return is_ready;
}

static bool fill_lag(const node *node, buffer *body) {
    lag_page_write(&node->page, settings_port(node->settings, false), LAG_HISTORY_SECONDS, body);
    return true;
}

static bool fill_recent_lag(const node *node, buffer *body) {
    lag_page_write(&node->page, settings_port(node->settings, false), RECENT_SECONDS, body);
    return true;
}

static void ask_overview(slice key, buffer *commands) {
    (void)key;
    const slice subcommands[] = {SLICE("PATTERNS"), SLICE("MISSES"), SLICE("HOTKEYS")};
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        page_command_add(commands, (slice[]){SLICE("LAPSE"), subcommands[i]}, 2);
}

static void ask_why(slice key, buffer *commands) {
    page_command_add(commands, (slice[]){SLICE("LAPSE"), SLICE("WHY"), key}, 3);
}

static const http_route routes[] = {
    {"/metrics", "text/plain; version=0.0.4; charset=utf-8", fill_metrics},
    {"/healthz", PLAIN_TEXT, fill_health},
    {"/readyz", PLAIN_TEXT, fill_readiness},
    {"/lag", PLAIN_TEXT, fill_lag},
    {"/lag/recent", PLAIN_TEXT, fill_recent_lag},
    {"/keys", .add_commands = ask_overview},
    {"/keys/why", .add_commands = ask_why},
    {"/", "text/html; charset=utf-8", .constant = PAGE_INDEX_HTML},
    {"/icon.svg", "image/svg+xml", .constant = PAGE_ICON_SVG},
    {"/page.css", "text/css; charset=utf-8", .constant = PAGE_PAGE_CSS},
    {"/keys.css", "text/css; charset=utf-8", .constant = PAGE_KEYS_CSS},
    {"/answers.js", JAVASCRIPT, .constant = PAGE_ANSWERS_JS},
    {"/curve.js", JAVASCRIPT, .constant = PAGE_CURVE_JS},
    {"/dom.js", JAVASCRIPT, .constant = PAGE_DOM_JS},
    {"/figures.js", JAVASCRIPT, .constant = PAGE_FIGURES_JS},
    {"/format.js", JAVASCRIPT, .constant = PAGE_FORMAT_JS},
    {"/graph.js", JAVASCRIPT, .constant = PAGE_GRAPH_JS},
    {"/keys.js", JAVASCRIPT, .constant = PAGE_KEYS_JS},
    {"/model.js", JAVASCRIPT, .constant = PAGE_MODEL_JS},
    {"/page.js", JAVASCRIPT, .constant = PAGE_PAGE_JS},
    {"/replicas.js", JAVASCRIPT, .constant = PAGE_REPLICAS_JS},
    {"/resp.js", JAVASCRIPT, .constant = PAGE_RESP_JS},
    {"/topology.js", JAVASCRIPT, .constant = PAGE_TOPOLOGY_JS},
};

const http_route *route_find(const char *path) {
    for (const http_route *each = routes; each < routes + COUNT_OF(routes); each++)
        if (strcmp(each->path, path) == 0) return each;
    return NULL;
}
