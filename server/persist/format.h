/* The layout of a data file. docs/persistence.md has it byte by byte, and every later release must read it.
 *
 * A file is what a replica would be sent: a Welcome to a full sync, chunks interleaved with records, and a SyncDone.
 * There a snapshot ends. A log goes on with records, now and then a Heartbeat, and a Welcome without `full_sync`
 * wherever the lineage changes. A log may stop after any block.
 *
 * After the header come blocks, each of whole `Down` frames. Every checksum is seeded with the one before, so a block
 * is valid only in its place. A block's length has a check of its own, and its last byte is never zero. So a write that
 * a crash has torn, whether the rest is missing or zeros, cannot be taken for damage, nor damage for it. */
#pragma once

#include "common/containers/segments.h"

/* A release raises the version when it adds something that older releases would skip but must not. A new kind of
 * message needs no new version, since older releases refuse it anyway. */
enum { FORMAT_VERSION = 1, FILE_HEADER_BYTES = 20, BLOCK_HEAD_BYTES = 8, BLOCK_TAIL_BYTES = 9 };

/* The most bytes of frames in one block. The largest frame fits, but a block is read whole, so about a megabyte is
 * best. */
#define BLOCK_LIMIT_BYTES (2 * GIB)

/* A boundary between blocks: its offset in the file, and the checksum that seeds the next block's. */
typedef struct file_position {
    uint64_t bytes, checksum;
} file_position;

/* Returns the position of the first block. */
file_position format_append_header(buffer *output);

/* Both encode one block, and move the position past it. format_wrap_block does not copy the frames: the caller writes
 * the head, the parts and the tail. Neither keeps state, so any thread may call them. */
void format_append_block(buffer *output, file_position *position, slice frames);
void format_wrap_block(file_position *position, const segment *parts, size_t count, char head[static BLOCK_HEAD_BYTES],
                       char tail[static BLOCK_TAIL_BYTES]);

/* The input is the start of a file. Returns NULL, or what is wrong. The version may be one that is not known. */
const char *format_scan_header(slice input, uint32_t *version, file_position *position);

/* The size of the whole block with this head, or 0 if the head is damaged. */
size_t format_block_bytes(file_position position, const char head[static BLOCK_HEAD_BYTES]);

/* Gives the frames of a block of that size, and moves past it. Returns false, and stays, if it is damaged. */
bool format_scan_block(file_position *position, slice block, slice *frames);
