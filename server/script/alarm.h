/* A one-shot timer that interrupts the thread that first set it. Starts zeroed, but for `ring`.
 *
 * Its signal may come after the script has ended, and then makes a waiting system call fail with EINTR. */
#pragma once

#include <signal.h>
#include <time.h>

#include "common/basics.h"

typedef struct script_alarm {
    void (*ring)(struct script_alarm *alarm); /* runs in a signal handler, once `is_set` is false again */
    volatile sig_atomic_t is_set;
    bool has_timer;
    timer_t timer;
} script_alarm;

/* Leaves `is_set` false if the system refuses a timer. */
void alarm_set(script_alarm *alarm, int delay_ms);
void alarm_free(script_alarm *alarm);
