#include "common/clock.h"

#include "tests/unit/runner.h"

enum { START_MS = 1000000, HOUR_MS = 3600000 };

typedef struct machine {
    int64_t boot_ms, wall_lead_ms;
    cluster_clock clock;
} machine;

static int64_t boot_us(void *context) { return 1000 * ((machine *)context)->boot_ms; }

static int64_t wall_us(void *context) { return boot_us(context) + 1000 * ((machine *)context)->wall_lead_ms; }

static void start(machine *machine) {
    *machine = (struct machine){.wall_lead_ms = START_MS};
    clock_start(&machine->clock, (clock_source){boot_us, wall_us, machine});
}

static int64_t after_ms(machine *machine, int64_t ms) {
    machine->boot_ms += ms;
    clock_tick(&machine->clock);
    return machine->clock.now.ms - START_MS;
}

static clock_reading ahead_by(int64_t least_ms, int64_t most_ms) {
    return (clock_reading){1000 * (START_MS + least_ms), 1000 * (START_MS + most_ms)};
}

START_TEST(a_wall_step_moves_only_a_primarys_unix_times) {
    for (int is_primary = 0; is_primary <= 1; is_primary++) {
        machine machine;
        start(&machine);
        machine.wall_lead_ms += HOUR_MS;
        clock_watch_wall(&machine.clock, is_primary);
        ck_assert_int_eq(after_ms(&machine, 5), 5);
        ck_assert_int_eq(moment_to_unix_ms(&machine.clock.now, 7), is_primary ? 7 + HOUR_MS : 7);
    }
}
END_TEST

START_TEST(steering_moves_as_little_as_it_can_and_never_back) {
    machine machine;
    start(&machine);
    clock_steer(&machine.clock, ahead_by(-50, 50));
    ck_assert_int_eq(after_ms(&machine, 0), 0);
    clock_steer(&machine.clock, ahead_by(20, 50));
    ck_assert_int_eq(after_ms(&machine, 0), 20);
    clock_steer(&machine.clock, ahead_by(0, 10));
    ck_assert_int_eq(after_ms(&machine, 5), 20);
    ck_assert_int_eq(after_ms(&machine, 10), 25);
}
END_TEST

START_TEST(adopting_goes_back) {
    machine machine;
    start(&machine);
    clock_adopt(&machine.clock, ahead_by(-500, -490));
    ck_assert_int_eq(after_ms(&machine, 0), -500);
}
END_TEST

START_TEST(conversions_saturate_short_of_never) {
    ck_assert_int_eq(moment_from_unix_ms(&(moment){.unix_offset_ms = -5}, INT64_MAX - 2), NEVER - 1);
    ck_assert_int_eq(moment_from_unix_ms(&(moment){.unix_offset_ms = 5}, INT64_MIN), INT64_MIN);
}
END_TEST

SUITE("common/clock", a_wall_step_moves_only_a_primarys_unix_times, steering_moves_as_little_as_it_can_and_never_back,
      adopting_goes_back, conversions_saturate_short_of_never)
