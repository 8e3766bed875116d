/* Reads and verifies the blocks of a data file through a window in memory. */
#include "server/persist/scanner.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

/* The window fits a core's cache. The kernel fetches what comes after it while the frames are being applied. */
enum { WINDOW_BYTES = 256 * KIB, READ_AHEAD_BYTES = 8 * MIB };

scanner scanner_of_file(int descriptor, uint64_t file_bytes, meter *meter) {
    return (scanner){descriptor, file_bytes, .window = SLICE(""), .storage.meter = meter};
}

scanner scanner_of_bytes(slice bytes) { return (scanner){-1, bytes.length, .window = bytes}; }

static scan_result fail(scanner *scanner, scan_result result, const char *problem) {
    scanner->problem = problem;
    return result;
}

static bool fill_window(scanner *scanner, uint64_t start, size_t length) {
    buffer *storage = &scanner->storage;
    storage->length = 0;
    for (char *bytes = buffer_reserve(storage, length); storage->length < length;) {
        size_t held = storage->length;
        ssize_t count = pread(scanner->descriptor, bytes + held, length - held, (off_t)(start + held));
        if (count <= 0) {
            scanner->problem = count ? strerror(errno) : "it has shrunk while it was being read";
            return false;
        }
        storage->length += (size_t)count;
    }
    scanner->window = buffer_slice(storage);
    scanner->window_start = start;
    return true;
}

/* The bytes must lie within the file. */
static bool view(scanner *scanner, uint64_t start, size_t length, slice *bytes) {
    bool is_at_hand =
        start >= scanner->window_start && start + length <= scanner->window_start + scanner->window.length;
    if (!is_at_hand && !fill_window(scanner, start, MIN(MAX(length, WINDOW_BYTES), scanner->file_bytes - start)))
        return false;
    *bytes = slice_first(slice_after(scanner->window, start - scanner->window_start), length);
    return true;
}

static void read_ahead(scanner *scanner) {
    if (scanner->descriptor < 0) return;
    for (; scanner->requested_end < scanner->position.bytes + READ_AHEAD_BYTES; scanner->requested_end += WINDOW_BYTES)
        posix_fadvise(scanner->descriptor, (off_t)scanner->requested_end, WINDOW_BYTES, POSIX_FADV_WILLNEED);
}

static bool find_written_end(scanner *scanner) {
    for (scanner->written_bytes = scanner->file_bytes; scanner->written_bytes;) {
        size_t length = MIN(scanner->written_bytes, WINDOW_BYTES);
        slice last;
        if (!view(scanner, scanner->written_bytes - length, length, &last)) return false;
        for (; last.length; last.length--, scanner->written_bytes--)
            if (last.data[last.length - 1]) return true;
    }
    return true;
}

static scan_result scan_header(scanner *scanner) {
    slice header;
    file_position first;
    if (!find_written_end(scanner) || !view(scanner, 0, MIN(scanner->file_bytes, FILE_HEADER_BYTES), &header))
        return SCAN_UNREADABLE;
    const char *problem = format_scan_header(header, &scanner->version, &first);
    if (problem) return fail(scanner, SCAN_DAMAGED, problem);
    if (scanner->version > FORMAT_VERSION) return fail(scanner, SCAN_TOO_NEW, "its format version is not known");
    scanner->position = first;
    return SCANNED_BLOCK;
}

scan_result scanner_next(scanner *scanner, slice *frames) {
    scan_result of_header = scanner->position.bytes ? SCANNED_BLOCK : scan_header(scanner);
    if (of_header != SCANNED_BLOCK) return of_header;
    read_ahead(scanner);

    uint64_t start = scanner->position.bytes;
    slice head, block;
    if (start + BLOCK_HEAD_BYTES > scanner->written_bytes) return SCANNED_ALL;
    if (!view(scanner, start, BLOCK_HEAD_BYTES, &head)) return SCAN_UNREADABLE;
    size_t block_bytes = format_block_bytes(scanner->position, head.data);
    if (!block_bytes) return fail(scanner, SCAN_DAMAGED, "a block's length fails its check");
    if (start + block_bytes > scanner->written_bytes) return SCANNED_ALL;
    if (!view(scanner, start, block_bytes, &block)) return SCAN_UNREADABLE;
    if (!format_scan_block(&scanner->position, block, frames))
        return fail(scanner, SCAN_DAMAGED, "a block fails its checksum");
    return SCANNED_BLOCK;
}
