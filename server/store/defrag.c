#include "server/store/defrag.h"

enum {
    CHECK_PERIOD_MS = 250,
    /* A slice of work that overran by more than this was descheduled. That time does not lengthen the next pause. */
    LONGEST_OVERRUN_US = 500,
    /* A pass was useless if it freed less than 1/16 of the waste that it started with. */
    WORTHWHILE_PART = 16,
};

#define AT(field) offsetof(defrag_options, field)

const option defrag_option_table[] = {
    {"activedefrag", OPTION_BOOLEAN, AT(is_on), "yes",
     .help = "Move data out of half-empty pages, so that they can go back to the system."},
    {"active-defrag-ignore-bytes", OPTION_BYTES, AT(ignored_bytes), "4mb",
     .help = "Less waste than this starts no defragmentation."},
    {"active-defrag-threshold-lower", OPTION_INTEGER, AT(lower_percent), "3", 0, 1000,
     .help = "Nor does less than this, in percent of the allocated memory."},
    {"active-defrag-threshold-upper", OPTION_INTEGER, AT(upper_percent), "10", 0, 1000,
     .help = "The waste, in percent, at which defragmentation works hardest."},
    {"active-defrag-cycle-min", OPTION_INTEGER, AT(least_cpu_percent), "5", 1, 99,
     .help = "The share of the time that defragmentation takes at the lower threshold."},
    {"active-defrag-cycle-max", OPTION_INTEGER, AT(most_cpu_percent), "75", 1, 99,
     .help = "The percentage that it takes at the upper threshold, and never exceeds."},
    {0},
};

static int64_t read_running(const void *module) { return ((const defrag *)module)->cpu_percent; }

const metric defrag_metrics[] = {
    {"Memory", "active_defrag_running", METRIC_GAUGE, .read = read_running, .series = "active_defrag_time_ratio",
     .per_unit = 100,
     .help =
         "The percentage of the time that defragmentation may take now; in `INFO`, a percentage. 0 while it rests."},
    {"Stats", "active_defrag_hits", METRIC_COUNTER, offsetof(defrag, mover.moved),
     .help = "Blocks that defragmentation moved."},
    {"Stats", "active_defrag_misses", METRIC_COUNTER, offsetof(defrag, mover.kept),
     .help = "Blocks that it looked at and left."},
    {"Stats", "active_defrag_passes", METRIC_COUNTER, offsetof(defrag, passes),
     .help = "Times that it has been through all of the data."},
    {0},
};

/* 0 if the waste is not worth a pass. */
static int64_t cpu_percent_for(const defrag_options *options, size_t waste_bytes, size_t allocated_bytes) {
    int64_t percent = (int64_t)(100 * waste_bytes / MAX(allocated_bytes, 1));
    if (waste_bytes <= (size_t)options->ignored_bytes || percent < options->lower_percent) return 0;
    if (percent >= options->upper_percent) return options->most_cpu_percent;
    return options->least_cpu_percent + (options->most_cpu_percent - options->least_cpu_percent) *
                                            (percent - options->lower_percent) /
                                            (options->upper_percent - options->lower_percent);
}

/* A pass never slows down as the waste falls, since most pages become empty only near its end. */
static void check_waste(defrag *defrag, const defrag_options *options) {
    allocator_figures figures = memory_figures();
    size_t waste_bytes = figures.active_bytes - MIN(figures.allocated_bytes, figures.active_bytes);
    defrag->irreducible_bytes = MIN(defrag->irreducible_bytes, waste_bytes);
    int64_t wanted = cpu_percent_for(options, waste_bytes - defrag->irreducible_bytes, figures.allocated_bytes);
    if (wanted && !defrag->cpu_percent) {
        defrag->first_waste_bytes = waste_bytes;
        defrag->sweep = (sweep){0};
        defrag->mover.wants = memory_is_misplaced;
        defrag->mover.emptied_bytes = 0;
    }
    defrag->cpu_percent = MIN(MAX(defrag->cpu_percent, wanted), options->most_cpu_percent);
}

static void end_pass(defrag *defrag) {
    bool was_useless = defrag->mover.emptied_bytes <= defrag->first_waste_bytes / WORTHWHILE_PART;
    defrag->irreducible_bytes = was_useless ? defrag->first_waste_bytes : 0;
    defrag->cpu_percent = 0;
    defrag->passes++;
}

static void run_slice(defrag *defrag, store *store, cluster_clock *clock, int64_t until_us) {
    int64_t started_us = clock->local_us;
    bool has_more;
    do {
        has_more = sweep_step(&defrag->sweep, store, &defrag->mover);
        clock_tick(clock);
    } while (has_more && clock->local_us < until_us);
    int64_t worked_us = MIN(clock->local_us, MAX(started_us, until_us) + LONGEST_OVERRUN_US) - started_us;
    defrag->slice_due_us = clock->local_us + worked_us * (100 - defrag->cpu_percent) / defrag->cpu_percent;
    if (!has_more) end_pass(defrag);
}

int64_t defrag_run(defrag *defrag, const defrag_options *options, store *store, cluster_clock *clock,
                   int64_t until_us) {
    if (!options->is_on) {
        defrag->cpu_percent = 0;
        return NEVER;
    }
    if (clock->local_ms >= defrag->check_due_ms) {
        defrag->check_due_ms = clock->local_ms + CHECK_PERIOD_MS;
        check_waste(defrag, options);
    }
    if (defrag->cpu_percent && clock->local_us >= defrag->slice_due_us) run_slice(defrag, store, clock, until_us);
    if (!defrag->cpu_percent) return NEVER;
    /* Above half of the CPU, the pauses are too short for a timer, so the loop must not sleep. */
    return defrag->cpu_percent > 50 ? 0 : (defrag->slice_due_us + 999) / 1000;
}
