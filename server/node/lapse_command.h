/* The rows of LAPSE, whose subcommands are what Redis has no command for. Other modules do their work. */
#pragma once

#include "server/forward/forwarding.h"
#include "server/insight/insight.h"
#include "server/node/position_wait.h"
#include "server/source/takeover.h"

typedef struct lapse_modules {
    position_waits *position_waits;
    takeover *takeover;
    const forwarding *forwarding;
    insight *insight;
} lapse_modules;

/* Its context is the lapse_modules. */
extern const command_family lapse_commands;
