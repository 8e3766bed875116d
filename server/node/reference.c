#include "server/node/reference.h"

#include "server/commands/families.h"
#include "server/node/node.h"

static void print_commands(const node *node, buffer *text) { commands_print_reference(node->dispatcher, text); }

static void print_options(const node *node, buffer *text) { config_print_reference(node->settings->config, text); }

static void print_info(const node *node, buffer *text) { info_print_reference(&node->info, text); }

static const struct page {
    const char *name, *title, *introduction;
    void (*print)(const node *node, buffer *text);
} pages[] = {
    {"commands", "Commands",
     "Arguments and replies are those of Redis 7.4; [compatibility.md](compatibility.md) lists the differences.",
     print_commands},
    {"options", "Options",
     "Each can be set in the file, as a flag, or with `CONFIG SET`; [configuration.md](configuration.md) has the "
     "syntax.",
     print_options},
    {"info", "INFO fields and Prometheus series",
     "`INFO all` shows every section, `INFO` all but Commandstats and Latencystats, and `INFO memory stats` only those "
     "named. The series are those of `/metrics`, in seconds and bytes whatever the field's unit; see "
     "[monitoring.md](monitoring.md).",
     print_info},
};

bool reference_print(settings *settings, const char *name, buffer *text) {
    for (const struct page *page = pages; page < pages + COUNT_OF(pages); page++) {
        if (strcmp(name, page->name) != 0) continue;
        buffer_print(text, "<!-- Made by: build/lapsed --reference %s > docs/%s.md -->\n# %s\n\n%s\n\n", name, name,
                     page->title, page->introduction);
        node *idle = node_create(settings, (node_host){.clock = system_clock, .logger = &(logger){0}});
        page->print(idle, text);
        node_destroy(idle);
        return true;
    }
    return false;
}
