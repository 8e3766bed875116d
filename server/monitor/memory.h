/* Where the bytes are: MEMORY, and the Memory section of INFO. */
#pragma once

#include "replication/stream.h"
#include "server/clients/clients.h"

typedef struct memory_report {
    const memory_account *account;
    const store *store;
    const clients *clients;
    const repl_stream *stream;
    size_t (*resident_bytes)(void); /* of the process; NULL in a simulation */
    size_t peak_bytes;
} memory_report;

/* The commands' context and the metrics' module are both the memory_report. */
extern const command_family memory_commands;
extern const metric memory_metrics[];

/* To be called when a turn's commands have run, which is when its buffers are fullest. */
void memory_report_note_peak(memory_report *report);
