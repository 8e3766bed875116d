#include "server/node/reference.h"

#include "server/commands/families.h"
#include "server/node/node.h"

bool reference_print(settings *settings, const char *page, buffer *text) {
    node *idle = node_create(settings, (node_host){.clock = system_clock, .logger = &(logger){0}});
    if (strcmp(page, "commands") == 0) commands_print_reference(idle->dispatcher, text);
    if (strcmp(page, "options") == 0) config_print_reference(settings->config, text);
    if (strcmp(page, "info") == 0) info_print_reference(&idle->info, text);
    node_destroy(idle);
    return text->length != 0;
}
