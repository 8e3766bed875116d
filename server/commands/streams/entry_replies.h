/* Replies with a stream's entries. */
#pragma once

#include "server/commands/streams/ids.h"
#include "server/store/streams/stream.h"

/* Writes entries one after the other. It keeps the text of the last one's milliseconds, which the next often shares.
 * Zero it, and set `reply`. */
typedef struct entry_writer {
    reply *reply;
    uint64_t ms;
    size_t ms_length; /* with the dash; 0 before the first entry */
    char ms_text[INTEGER_TEXT_BYTES + 4];
} entry_writer;

/* An array of the ID, and of an array of the names and values. */
void entry_writer_add(entry_writer *writer, const stream_entry *entry);

/* An array of the entries in the range, but at most `limit`. */
void reply_stream_range(reply *reply, const stream *stream, id_range range, bool is_backwards, size_t limit);
