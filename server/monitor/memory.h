/* Where the bytes are: MEMORY, and the Memory section of INFO. */
#pragma once

#include "replication/stream.h"
#include "server/clients/clients.h"
#include "server/store/compression/trainer.h"

/* What the kernel and the allocator last said. Asking them costs several times as much as the rest of INFO, so an
 * answer serves for 100 ms, unless the node's own count has moved meanwhile. It starts zeroed. */
typedef struct memory_sample {
    size_t resident_bytes;
    allocator_figures allocator;
    int64_t counted_bytes; /* the node's own count at the time */
    int64_t expires_ms;    /* by the local clock */
} memory_sample;

typedef struct memory_report {
    const memory_account *account;
    const store *store;
    const clients *clients;
    const repl_stream *stream;
    size_t (*resident_bytes)(void); /* of the process; NULL in a simulation */
    memory_sample *sample;
    struct insight *insight;
    size_t peak_bytes;

    saving_estimate *estimate; /* of what compression would save */
    bool gets_estimates;       /* background work has begun to run */
    list_node waiting;         /* the clients in MEMORY DOCTOR that wait for one */
} memory_report;

/* The commands' context and the metrics' module are both the memory_report. */
extern const command_family memory_commands;
extern const metric memory_metrics[];

/* To be called when a turn's commands have run, which is when its buffers are fullest. */
void memory_report_note_peak(memory_report *report);

/* To be called after background work: answers MEMORY DOCTOR once its estimate is there. */
void memory_report_answer_waiting(memory_report *report);
