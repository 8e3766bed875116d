/* The cluster clock, on which all deadlines are set.
 *
 * It starts from wall time and then follows the machine's boot clock, so stepping the system clock ends no lock early.
 * Unix times convert through an offset, which changes only when the primary's wall clock steps. A replica steers its
 * clock by what the primary tells it and never by its own wall clock. The clock only moves when it is ticked. */
#pragma once

#include "common/basics.h"

/* The machine's two clocks. Tests bring their own. */
typedef struct clock_source {
    int64_t (*boot_us)(void *context);
    int64_t (*wall_us)(void *context);
    void *context;
    uint64_t boot_id; /* names this run of the boot clock, for later processes; or 0 */
} clock_source;

typedef struct moment {
    int64_t us, ms;
    int64_t unix_offset_ms; /* Unix time less cluster time */
} moment;

typedef struct cluster_clock {
    moment now;
    int64_t local_us, local_ms; /* the boot clock at the last tick: for timeouts and time slices */

    clock_source source;
    int64_t lead_us;      /* cluster time less boot time */
    int64_t wall_lead_us; /* wall time less boot time, when last looked at */
} cluster_clock;

/* What a replica has learned of its primary's clock: its lead over the local boot clock lies between two bounds. */
typedef struct clock_reading {
    int64_t least_lead_us, most_lead_us;
    int64_t unix_offset_ms;
} clock_reading;

/* The values of all of a node's clocks at one moment, as a data file stores them. */
typedef struct saved_clock {
    int64_t cluster_us, unix_offset_ms, wall_us, boot_us;
    uint64_t boot_id;
    bool is_primary;
} saved_clock;

extern const clock_source system_clock;

void clock_start(cluster_clock *clock, clock_source source);
void clock_tick(cluster_clock *clock);

/* Looks for a step of the wall clock. On a primary, Unix times follow the step. */
void clock_watch_wall(cluster_clock *clock, bool is_primary);

/* Moves the clock by the least amount that agrees with the reading. It never goes back: if it is ahead, it stands still
 * until the reading catches up. */
void clock_steer(cluster_clock *clock, clock_reading reading);

/* As clock_steer, but the clock goes back if it must. Use it only when the data is replaced at the same time. */
void clock_adopt(cluster_clock *clock, clock_reading reading);

/* Makes a clock that clock_steer has halted run again, from its current value. */
static inline void clock_run_on(cluster_clock *clock) { clock->lead_us = clock->now.us - clock->local_us; }

/* Where the cluster clock would be had it kept running since `saved`. The elapsed time is taken from the wall clock or,
 * within one boot, from the boot clock if that says more. The result is never earlier than `saved`. */
clock_reading clock_reading_since(const cluster_clock *clock, const saved_clock *saved);

/* Whether the time since `saved` is known. It is not if the machine has rebooted and its wall clock has gone back. */
bool clock_can_tell_time_since(const cluster_clock *clock, const saved_clock *saved);

static inline int64_t clock_wall_us(const cluster_clock *clock) { return clock->local_us + clock->wall_lead_us; }

/* Conversions between Unix and cluster time. Both saturate, and the first stops short of NEVER, so that a distant
 * deadline is still a deadline. */
int64_t moment_from_unix_ms(const moment *now, int64_t unix_ms);
int64_t moment_to_unix_ms(const moment *now, int64_t cluster_ms);

static inline int64_t moment_unix_us(const moment *now) { return now->us + now->unix_offset_ms * 1000; }
