/* Reads the machine's clocks, and derives the cluster clock from them. */
#include "common/clock.h"

#include <stdlib.h>
#include <time.h>

#include "common/number.h"

/* NTP slews the wall clock and the boot clock alike. So if the gap between them changes by more than it takes to read
 * them, the wall clock has been stepped. */
enum { READING_SPREAD_US = 500, SMALLEST_STEP_US = 2000 };

static int64_t read_us(clockid_t which) {
    struct timespec time;
    clock_gettime(which, &time);
    return time.tv_sec * 1000000 + time.tv_nsec / 1000;
}

static int64_t system_boot_us(void *context) {
    (void)context;
    return read_us(CLOCK_BOOTTIME);
}

static int64_t system_wall_us(void *context) {
    (void)context;
    return read_us(CLOCK_REALTIME);
}

const clock_source system_clock = {system_boot_us, system_wall_us, NULL};

/* Reads again if the process was interrupted between the two clocks. */
static int64_t read_wall_lead_us(const clock_source *source) {
    for (;;) {
        int64_t before_us = source->boot_us(source->context), wall_us = source->wall_us(source->context);
        if (source->boot_us(source->context) - before_us <= READING_SPREAD_US) return wall_us - before_us;
    }
}

void clock_start(cluster_clock *clock, clock_source source) {
    int64_t lead_us = read_wall_lead_us(&source);
    *clock = (cluster_clock){.source = source, .lead_us = lead_us, .wall_lead_us = lead_us};
    clock_tick(clock);
}

void clock_tick(cluster_clock *clock) {
    clock->local_us = clock->source.boot_us(clock->source.context);
    clock->local_ms = clock->local_us / 1000;
    clock->now.us = MAX(clock->now.us, clock->local_us + clock->lead_us);
    clock->now.ms = clock->now.us / 1000;
}

void clock_watch_wall(cluster_clock *clock, bool is_primary) {
    int64_t wall_lead_us = read_wall_lead_us(&clock->source);
    if (llabs(wall_lead_us - clock->wall_lead_us) < SMALLEST_STEP_US) return;
    clock->wall_lead_us = wall_lead_us;
    if (is_primary) clock->now.unix_offset_ms = (wall_lead_us - clock->lead_us) / 1000;
}

void clock_steer(cluster_clock *clock, clock_reading reading) {
    clock->lead_us = MAX(reading.least_lead_us, MIN(clock->lead_us, reading.most_lead_us));
    clock->now.unix_offset_ms = reading.unix_offset_ms;
    clock_tick(clock);
}

void clock_adopt(cluster_clock *clock, clock_reading reading) {
    if (clock->lead_us > reading.most_lead_us) {
        clock->lead_us = reading.least_lead_us;
        clock->now.us = 0;
    }
    clock_steer(clock, reading);
}

static bool is_same_boot(const cluster_clock *clock, const saved_clock *saved) {
    return saved->boot_id && saved->boot_id == clock->source.boot_id;
}

bool clock_can_tell_time_since(const cluster_clock *clock, const saved_clock *saved) {
    return is_same_boot(clock, saved) || clock_wall_us(clock) > saved->wall_us - SMALLEST_STEP_US;
}

clock_reading clock_reading_since(const cluster_clock *clock, const saved_clock *saved) {
    int64_t by_wall_us = clock_wall_us(clock) - saved->wall_us;
    int64_t by_boot_us = is_same_boot(clock, saved) ? clock->local_us - saved->boot_us : 0;
    int64_t passed_us = MAX(0, MAX(by_wall_us, by_boot_us)), stepped_back_us = passed_us - by_wall_us;
    int64_t lead_us = saved->cluster_us + passed_us - clock->local_us;
    bool follows_step = saved->is_primary && stepped_back_us >= SMALLEST_STEP_US;
    return (clock_reading){lead_us, lead_us, saved->unix_offset_ms - (follows_step ? stepped_back_us / 1000 : 0)};
}

int64_t moment_from_unix_ms(const moment *now, int64_t unix_ms) {
    int64_t cluster_ms = saturating_add(unix_ms, -now->unix_offset_ms);
    return MIN(cluster_ms, NEVER - 1);
}

int64_t moment_to_unix_ms(const moment *now, int64_t cluster_ms) {
    return saturating_add(cluster_ms, now->unix_offset_ms);
}
