#include "server/persist/newer_rdb.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "common/number.h"
#include "server/rdb/input.h"

enum { HEADER_BYTES = 9, FIELD_LIMIT = 32, FIELD_LIMIT_BYTES = KIB, US_PER_SECOND = 1000000 };

/* When a server wrote the file, or 0 if Lapse did or it is no RDB file. Copying a file makes its time of modification
 * too late. The time that it states is in whole seconds, and may be of a clock that is ahead. So the earlier counts. */
static int64_t foreign_written_us(rdb_input *input, int64_t modified_us) {
    slice header = rdb_read_bytes(input, HEADER_BYTES);
    if (!slice_starts_with(header, SLICE("REDIS")) && !slice_starts_with(header, SLICE("VALKEY"))) return 0;
    int64_t written_us = modified_us, seconds;
    buffer scratch = {0};
    for (int i = 0; i < FIELD_LIMIT && rdb_read_byte(input) == OP_AUXILIARY; i++) {
        slice name = rdb_read_string(input, &scratch, FIELD_LIMIT_BYTES);
        bool is_time = slice_is(name, RDB_TIME_FIELD);
        if (slice_is(name, RDB_LAPSE_FIELD)) written_us = 0;
        slice value = rdb_read_string(input, &scratch, FIELD_LIMIT_BYTES);
        if (is_time && parse_integer(value, &seconds) && seconds >= 0 && seconds < written_us / US_PER_SECOND)
            written_us = (seconds + 1) * US_PER_SECOND - 1;
    }
    buffer_free(&scratch);
    return written_us;
}

static void print_file(buffer *text, const char *path, int64_t wall_us) {
    char written[64] = "";
    struct tm calendar;
    if (gmtime_r(&(time_t){wall_us / US_PER_SECOND}, &calendar))
        strftime(written, sizeof written, "%F %T UTC", &calendar);
    buffer_print(text, "%s, of %s", path, written);
}

bool newer_rdb_found(const char *rdb_path, const char *own_path, int64_t own_wall_us, buffer *problem) {
    int file = open(rdb_path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    struct stat status;
    int64_t written_us = 0;
    if (stat(rdb_path, &status) == 0 && S_ISREG(status.st_mode)) {
        written_us = status.st_mtim.tv_sec * US_PER_SECOND + status.st_mtim.tv_nsec / 1000;
        /* A file that only Redis's user may read is judged by that time alone. */
        rdb_input input = rdb_input_of_file(file, (uint64_t)status.st_size, NULL);
        if (file >= 0) written_us = foreign_written_us(&input, written_us);
        rdb_input_free(&input);
    }
    if (file >= 0) close(file);
    if (written_us <= own_wall_us) return false;
    print_file(problem, rdb_path, written_us);
    buffer_print(problem, ", is newer than Lapse's own ");
    print_file(problem, own_path, own_wall_us);
    buffer_print(problem, ". To import the RDB file, move the files that end in .lapse away. To keep Lapse's data, "
                          "move the RDB file away");
    return true;
}
