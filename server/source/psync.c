#include "server/source/psync.h"

#include <ctype.h>
#include <stdio.h>

#include "common/number.h"
#include "replication/handshake.h"
#include "server/dispatch/version.h"
#include "server/source/source_replies.h"

enum { LINE_LIMIT_BYTES = 4 * KIB };

static void queue_setting(psync *psync, frame_link *link, const char *name, slice value) {
    handshake_queue_command(link, (slice[]){SLICE("REPLCONF"), slice_of(name), value}, 3);
    psync->awaited_replies++;
}

/* Without a version, Valkey 9 refuses to send fields that have TTLs. Redis answers that setting with an error. */
void psync_begin(psync *psync, frame_link *link, const replication_options *options, int port, source_position from) {
    *psync = (struct psync){from, handshake_queue_auth(link, &options->user, &options->password)};
    char digits[INTEGER_TEXT_BYTES];
    queue_setting(psync, link, "listening-port",
                  format_integer(digits, options->announced_port ? options->announced_port : port));
    if (options->announced_host.length)
        queue_setting(psync, link, "ip-address", buffer_slice(&options->announced_host));
    queue_setting(psync, link, "capa", SLICE("eof"));
    queue_setting(psync, link, "capa", SLICE("psync2"));
    queue_setting(psync, link, "version", SLICE(VALKEY_VERSION));
}

/* Redis refuses PSYNC from a client that has replies still to read. */
static void queue_psync(psync *psync, frame_link *link) {
    char digits[INTEGER_TEXT_BYTES];
    const source_position *from = &psync->position;
    slice offset = format_integer(digits, *from->id ? (int64_t)from->offset + 1 : -1);
    handshake_queue_command(link, (slice[]){SLICE("PSYNC"), slice_of(*from->id ? from->id : "?"), offset}, 3);
    psync->may_fork = true;
}

static psync_result refuse(psync *psync, slice line) {
    char quoted[SOURCE_QUOTE_BYTES];
    snprintf(psync->problem, sizeof psync->problem, "it answered %s", source_quote(quoted, line));
    return PSYNC_FAILED;
}

static bool read_id(source_position *position, slice id) {
    if (id.length != HISTORY_ID_BYTES) return false;
    for (size_t i = 0; i < id.length; i++)
        if (!isxdigit((uint8_t)id.data[i])) return false;
    *slice_copy(position->id, id) = '\0';
    return true;
}

/* A bound that leaves room to count on from there. */
static bool read_count(slice text, uint64_t *count) {
    int64_t number;
    if (!parse_integer(text, &number) || number < 0 || number > INT64_MAX / 2) return false;
    *count = (uint64_t)number;
    return true;
}

static psync_result take_answer(psync *psync, slice line) {
    slice rest = line, word = slice_take_until(&rest, SLICE(" ")), id = slice_take_until(&rest, SLICE(" "));
    source_position *position = &psync->position;
    psync->may_fork = psync->is_full_sync = slice_equals(word, SLICE("+FULLRESYNC"));
    if (psync->is_full_sync && read_id(position, id) && read_count(rest, &position->offset)) return PSYNC_WAITING;
    if (slice_equals(word, SLICE("+CONTINUE")) && *position->id && (!id.length || read_id(position, id)))
        return PSYNC_RESUMES;
    psync->is_lapse = memmem(line.data, line.length, "Lapse", strlen("Lapse"));
    return refuse(psync, line);
}

static psync_result take_size(psync *psync, slice line) {
    const slice diskless = SLICE("$EOF:");
    psync->is_diskless = slice_starts_with(line, diskless) && line.length == diskless.length + SYNC_MARK_BYTES;
    if (psync->is_diskless) slice_copy(psync->mark, slice_after(line, diskless.length));
    bool is_sized = slice_starts_with(line, SLICE("$")) && read_count(slice_after(line, 1), &psync->bytes_left);
    return psync->is_diskless || is_sized ? PSYNC_FULL_SYNC : refuse(psync, line);
}

static psync_result take_line(psync *psync, frame_link *link, slice line) {
    if (psync->awaits_auth) {
        psync->awaits_auth = false;
        return source_accepts_auth(line) ? PSYNC_WAITING : refuse(psync, line);
    }
    if (psync->awaited_replies) {
        if (--psync->awaited_replies == 0) queue_psync(psync, link);
        return PSYNC_WAITING;
    }
    return psync->is_full_sync ? take_size(psync, line) : take_answer(psync, line);
}

/* While it prepares the data, the source sends a newline each second. */
psync_result psync_take_replies(psync *psync, frame_link *link) {
    psync_result result = PSYNC_WAITING;
    for (slice line; result == PSYNC_WAITING; result = take_line(psync, link, line)) {
        while (slice_starts_with(link_unread(link), SLICE("\n"))) link->taken++;
        if (!handshake_take_line(link, &line))
            return link_unread(link).length > LINE_LIMIT_BYTES ? refuse(psync, link_unread(link)) : PSYNC_WAITING;
    }
    return result;
}

/* The source sends nothing behind the mark until the replica has acknowledged. */
slice psync_take_data(psync *psync, frame_link *link, bool *is_last) {
    slice data = link_unread(link);
    if (psync->is_diskless) {
        size_t added = MIN(data.length, SYNC_MARK_BYTES), kept = SYNC_MARK_BYTES - added;
        memmove(psync->tail, psync->tail + added, kept);
        slice_copy(psync->tail + kept, slice_after(data, data.length - added));
        *is_last = memcmp(psync->tail, psync->mark, SYNC_MARK_BYTES) == 0;
    } else {
        data = slice_first(data, psync->bytes_left);
        psync->bytes_left -= data.length;
        *is_last = !psync->bytes_left;
    }
    link->taken += data.length;
    return data;
}
