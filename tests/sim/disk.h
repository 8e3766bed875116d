/* A machine's disk: a real directory, and the job that a node has handed over to write its state file. As in the
 * daemon, that job ends between two turns. */
#pragma once

#include "server/persist/state_file.h"

typedef struct disk_job {
    state_file *file; /* NULL if there is no job */
    void (*work)(void *), (*done)(void *);
    int64_t began_us;
} disk_job;

typedef struct disk {
    char path[48];    /* empty if the machine has no disk */
    int64_t delay_us; /* of each job */
    bool is_failing;  /* the state file cannot be written */
    disk_job job;
} disk;

/* Makes its directory, and returns the path. */
const char *disk_create(disk *disk);
void disk_destroy(disk *disk);

typedef enum disk_files { DATA_FILES = 1, STATE_FILES = 2, ALL_FILES = 3 } disk_files;

void disk_lose(const disk *disk, disk_files lost);

/* Replaces those files with the other disk's. */
void disk_copy(const disk *to, const disk *from, disk_files copied);

static inline bool disk_has_job_due(const disk *disk, int64_t now_us) {
    return disk->job.file && now_us >= disk->job.began_us + disk->delay_us;
}

/* Ends the job, if there is one. A crash may do so before it has written. */
void disk_end_job(disk *disk, bool writes);
