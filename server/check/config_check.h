/* `lapsed --check-config`: takes a configuration through the steps of a start that open no port and write no file. */
#pragma once

#include "server/clients/clients.h"
#include "server/config/check.h"
#include "server/node/settings.h"

/* The arguments are those of a start. `clients` belongs to an idle node that was made from the settings while they were
 * at their defaults. The process ends up in `dir`. */
void config_check_run(settings *settings, clients *clients, int count, char **arguments, findings *findings);
