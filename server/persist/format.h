/* The layout of a data file. docs/persistence.md has it byte by byte, and every later release must read it.
 *
 * A file is what a replica would be sent: a Welcome to a full sync, chunks interleaved with records, and a SyncDone.
 * There a snapshot ends. A log goes on with records, now and then a Heartbeat, and a Welcome without `full_sync`
 * wherever the line of histories changes. A log may stop after any block.
 *
 * After the header come blocks, each of whole `Down` frames. Every checksum is seeded with the one before, so a block
 * is valid only in its place. A block's length has a check of its own, and its last byte is never zero. So a write that
 * a crash has torn, whether the rest is missing or zeros, cannot be taken for damage, nor damage for it. */
#pragma once

#include "common/containers/segments.h"

/* A release that adds what older ones must not skip raises the version. A new kind of message needs none: they refuse
 * it anyway. */
enum { FORMAT_VERSION = 1, FILE_HEADER_BYTES = 20, BLOCK_HEAD_BYTES = 8, BLOCK_TAIL_BYTES = 9 };

/* Of a block's frames together. The largest frame fits, but a block is read whole: about a megabyte is best. */
#define BLOCK_LIMIT_BYTES (2 * GIB)

/* A place between blocks: all that it takes to write or read the next. */
typedef struct file_position {
    uint64_t bytes, checksum;
} file_position;

/* Returns the position of the first block. */
file_position format_append_header(buffer *output);

/* These move the position past the block. The second is for frames that are not to be copied: the block is the head,
 * the frames in their parts, and the tail. They keep no state, so any thread may call them. */
void format_append_block(buffer *output, file_position *position, slice frames);
void format_wrap_block(file_position *position, const segment *parts, size_t count, char head[static BLOCK_HEAD_BYTES],
                       char tail[static BLOCK_TAIL_BYTES]);

/* The input is the start of a file. Returns NULL, or what is wrong. The version may be one that is not known. */
const char *format_scan_header(slice input, uint32_t *version, file_position *position);

/* The size of the whole block with this head, or 0 if the head is damaged. */
size_t format_block_bytes(file_position position, const char head[static BLOCK_HEAD_BYTES]);

/* Gives the frames of a block of that size, and moves past it. Returns false, and stays, if it is damaged. */
bool format_scan_block(file_position *position, slice block, slice *frames);
