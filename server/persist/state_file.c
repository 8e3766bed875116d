#include "server/persist/state_file.h"

#include <errno.h>
#include <stdio.h>

#include "proto/frame.h"
#include "server/config/replace.h"
#include "server/persist/format.h"

enum { PATH_BYTES = PATH_MAX + NAME_MAX + 16, FILE_LIMIT_BYTES = 4 * KIB };

static const char *path_of(const files *files, char path[static PATH_BYTES]) {
    snprintf(path, PATH_BYTES, "%s/%s.state", files->path, files->of[SNAPSHOT_FILE].name);
    return path;
}

bool state_file_exists(const files *files) { return files_exists(files, path_of(files, (char[PATH_BYTES]){0})); }

static bool read_endpoint(endpoint *read, const char *host, uint32_t port) {
    *read = (endpoint){.port = (int)port};
    snprintf(read->host, sizeof read->host, "%s", host);
    return !port || (port <= UINT16_MAX && is_host_name(slice_of(host)));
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
        return "it is damaged";

    Wire__State *state = frame_unpack(&wire__state__descriptor, frame);
    bool is_sound = state && state->voted_term <= TERM_LIMIT && voter_set_read(&saved->voter_set, state->voter_set) &&
                    read_endpoint(&saved->followed, state->followed_host, state->followed_port) &&
                    read_endpoint(&saved->configured, state->configured_host, state->configured_port);
    if (is_sound) {
        saved->id = state->id;
        saved->voted_term = state->voted_term;
    }
    frame_release(state);
    return is_sound ? NULL : "it is damaged";
}

bool state_file_read(files *files, saved_state *saved, buffer *problem) {
    if (!files_claim(files, SNAPSHOT_FILE, problem)) return false;
    char path[PATH_BYTES], bytes[FILE_LIMIT_BYTES];
    FILE *file = fopen(path_of(files, path), "re");
    size_t length = file ? fread(bytes, 1, sizeof bytes, file) : 0;
    const char *cause = !file || ferror(file) ? strerror(errno) : decode((slice){bytes, length}, saved);
    if (file) fclose(file);
    if (cause)
        buffer_print(problem, "cannot read %s: %s. Without the file, this node starts as one that is new to its group",
                     path, cause);
    return !cause;
}

bool state_file_write(files *files, const saved_state *saved, buffer *problem) {
    if (!files_lock(files, SNAPSHOT_FILE, problem)) return false;
    voter_set_message voter_set;
    Wire__State state = WIRE__STATE__INIT;
    state.id = saved->id;
    state.voted_term = saved->voted_term;
    state.voter_set = voter_set_describe(&saved->voter_set, &voter_set);
    state.followed_host = (char *)saved->followed.host;
    state.followed_port = (uint32_t)saved->followed.port;
    state.configured_host = (char *)saved->configured.host;
    state.configured_port = (uint32_t)saved->configured.port;

    buffer frame = {0}, contents = {0};
    frame_append(&frame, &state.base);
    file_position position = format_append_header(&contents);
    format_append_block(&contents, &position, buffer_slice(&frame));
    bool is_written = replace_private_file(path_of(files, (char[PATH_BYTES]){0}), buffer_slice(&contents), problem);
    buffer_free(&frame);
    buffer_free(&contents);
    return is_written;
}
