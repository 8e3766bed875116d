#include "server/persist/state_file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "proto/frame.h"
#include "server/config/replace.h"
#include "server/persist/format.h"

enum { FILE_BYTES = 4 * KIB, PATH_BYTES = PATH_MAX + NAME_MAX + 32 };

#define ORIGINAL ".state"
#define COPY ".state.copy"

static const char damaged[] = "it is damaged";

static const char *path_of(const files *files, const char *suffix, char path[static PATH_BYTES]) {
    snprintf(path, PATH_BYTES, "%s/%s%s", files->path, files->of[SNAPSHOT_FILE].name, suffix);
    return path;
}

bool state_file_exists(const files *files) {
    return files_exists(files, path_of(files, ORIGINAL, (char[PATH_BYTES]){0}));
}

static bool read_state(const Wire__State *state, saved_state *saved) {
    *saved = (saved_state){state->id, state->voted_term, .is_placed_in_chain = state->is_chained};
    lineage stop = {0};
    if (state->clean_stop && !lineage_read(&stop, &state->clean_stop, 1)) return false;
    saved->clean_stop = stop.histories[0];
    return state->voted_term <= TERM_LIMIT && voter_set_read(&saved->voter_set, state->voter_set) &&
           endpoint_make(&saved->followed, state->followed_host, state->followed_port) &&
           endpoint_make(&saved->configured, state->configured_host, state->configured_port);
}

/* Returns NULL, or what is wrong. */
static const char *decode(slice bytes, saved_state *saved) {
    uint32_t version;
    file_position position;
    const char *problem = format_scan_header(bytes, &version, &position);
    if (problem) return problem;
    if (version > FORMAT_VERSION) return "its format version is not known. A newer Lapse wrote it";
    slice block = slice_after(bytes, FILE_HEADER_BYTES), frame;
    if (block.length < BLOCK_HEAD_BYTES || format_block_bytes(position, block.data) != block.length ||
        !format_scan_block(&position, block, &frame) || frame_bytes(frame) != frame.length)
        return damaged;

    Wire__State *state = frame_unpack(&wire__state__descriptor, frame);
    bool is_sound = state && read_state(state, saved);
    frame_release(state);
    return is_sound ? NULL : damaged;
}

static const char *read_file(const char *path, saved_state *saved, size_t *length) {
    char bytes[FILE_BYTES];
    FILE *file = fopen(path, "re");
    *length = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    const char *cause = !file || ferror(file) ? strerror(errno) : decode((slice){bytes, *length}, saved);
    if (file) fclose(file);
    return cause;
}

/* Only a file that has been overwritten in place can be torn. Beside any other, a copy may be out of date. */
bool state_file_read(files *files, saved_state *saved, buffer *problem) {
    if (!files_claim(files, SNAPSHOT_FILE, NULL, problem)) return false;
    char path[PATH_BYTES];
    size_t length;
    const char *cause = read_file(path_of(files, ORIGINAL, path), saved, &length);
    if (cause == damaged && length == FILE_BYTES &&
        !read_file(path_of(files, COPY, (char[PATH_BYTES]){0}), saved, &length))
        return true;
    if (cause)
        buffer_print(problem, "cannot read %s: %s. Without the file, this node starts as one that is new to its group",
                     path, cause);
    return !cause;
}

static void encode(const saved_state *saved, buffer *contents) {
    static const char zeros[FILE_BYTES];
    voter_set_message voter_set;
    const lineage stopped_at = {{saved->clean_stop}, 1};
    Wire__History stop = lineage_describe(&stopped_at, 0, saved->clean_stop.end);
    Wire__State state = WIRE__STATE__INIT;
    state.id = saved->id;
    state.voted_term = saved->voted_term;
    state.voter_set = voter_set_describe(&saved->voter_set, &voter_set);
    state.followed_host = (char *)saved->followed.host;
    state.followed_port = (uint32_t)saved->followed.port;
    state.configured_host = (char *)saved->configured.host;
    state.configured_port = (uint32_t)saved->configured.port;
    state.is_chained = saved->is_placed_in_chain;
    state.clean_stop = stop.id.len ? &stop : NULL;

    /* The rest takes under half of the file, so the padding's own length takes two bytes in both passes. */
    buffer frame = {0};
    state.padding = field_of_slice((slice){zeros, FILE_BYTES});
    frame_append(&frame, &state.base);
    state.padding.len -= FILE_HEADER_BYTES + BLOCK_HEAD_BYTES + frame.length + BLOCK_TAIL_BYTES - FILE_BYTES;
    frame.length = 0;
    frame_append(&frame, &state.base);
    file_position position = format_append_header(contents);
    format_append_block(contents, &position, buffer_slice(&frame));
    buffer_free(&frame);
}

static bool write_in_place(int descriptor, slice contents) {
    return pwrite(descriptor, contents.data, FILE_BYTES, 0) == FILE_BYTES && fdatasync(descriptor) == 0;
}

/* A file that is missing, or has another size, is made anew. */
static bool overwrite(state_file *file, const char *suffix) {
    char path[PATH_BYTES];
    slice contents = buffer_slice(&file->contents);
    int descriptor = open(path_of(file->files, suffix, path), O_WRONLY | O_CLOEXEC);
    struct stat status;
    bool is_allocated = descriptor >= 0 && fstat(descriptor, &status) == 0 && status.st_size == FILE_BYTES;
    if (contents.length && (!is_allocated || file->must_create))
        file->must_create |= !replace_private_file(path, contents, &file->problem);
    else if (descriptor < 0 || (contents.length && !write_in_place(descriptor, contents)))
        buffer_print(&file->problem, "cannot write '%s': %s", path, strerror(errno));
    if (descriptor >= 0) close(descriptor);
    return !file->problem.length;
}

static void do_job(void *argument) {
    state_file *file = argument;
    if (!file->contents.length)
        overwrite(file, ORIGINAL);
    else if (overwrite(file, COPY) && overwrite(file, ORIGINAL))
        file->must_create = false;
}

static void finish_job(void *argument) {
    state_file *file = argument;
    file->finish(file->context, file->problem.length ? buffer_text(&file->problem) : NULL);
    buffer_free(&file->contents);
    buffer_free(&file->problem);
}

void state_file_write(state_file *file, const saved_state *saved) {
    if (!file->files) buffer_print(&file->problem, "the node has no dir");
    if (!file->files || !files_lock(file->files, SNAPSHOT_FILE, &file->problem)) {
        finish_job(file);
        return;
    }
    if (saved) encode(saved, &file->contents);
    file->offload(file->offload_context, do_job, finish_job, file);
}
