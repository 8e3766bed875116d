#include "server/monitor/compression_metrics.h"

#include "server/store/compression/recoder.h"
#include "server/store/compression/trainer.h"

static int64_t read_values(const void *store) { return (int64_t)store_compressed_totals(store).values; }

static int64_t read_plain_bytes(const void *store) { return (int64_t)store_compressed_totals(store).plain_bytes; }

static int64_t read_stored_bytes(const void *store) { return (int64_t)store_compressed_totals(store).stored_bytes; }

static void write_ratio(const void *store, buffer *text) {
    compressed_totals totals = store_compressed_totals(store);
    buffer_print(text, "%.2f", totals.values ? (double)totals.plain_bytes / (double)totals.stored_bytes : 1);
}

static int64_t read_dictionaries(const void *module) { return ((const store *)module)->compression.dictionaries.count; }

static int64_t read_dictionary_bytes(const void *module) {
    return (int64_t)((const store *)module)->compression.dictionary_memory.bytes;
}

static int64_t age_ms(const store *store, int id) {
    return store->compression.dictionaries.by_id[id] ? dictionary_age_ms(store, id) : 0;
}

static int64_t read_oldest(const void *store) {
    int64_t oldest_ms = 0;
    for (int id = 0; id < DICTIONARY_LIMIT; id++) oldest_ms = MAX(oldest_ms, age_ms(store, id));
    return oldest_ms / 1000;
}

static int64_t read_overdue(const void *store) {
    int64_t count = 0;
    for (int id = 0; id < DICTIONARY_LIMIT; id++) count += age_ms(store, id) > DICTIONARY_OVERDUE_MS;
    return count;
}

static int64_t read_training(const void *module) { return ((const trainer *)module)->state != TRAINER_IDLE; }

static int64_t read_recoding(const void *recoder) { return recoder_has_work(recoder); }

#define GAUGE(name, reader) "Compression", (name), METRIC_GAUGE, .read = (reader)
#define COUNTER(name, type, field) "Compression", (name), METRIC_COUNTER, offsetof(type, field)
#define TIME(name, type) COUNTER(name "_usec", type, spent_us), .series = name "_seconds_total", .per_unit = 1000000

const metric compressed_data_metrics[] = {
    {GAUGE("compressed_values", read_values), .help = "Values that are held compressed."},
    {GAUGE("compressed_plain_bytes", read_plain_bytes), .help = "The bytes that those values have when plain."},
    {GAUGE("compressed_bytes", read_stored_bytes), .help = "The bytes that they have as they are held."},
    {"Compression", "compression_ratio", METRIC_TEXT, .write = write_ratio, .help = "The first over the second."},
    {GAUGE("compression_dictionaries", read_dictionaries), .help = "Dictionaries that the node holds."},
    {GAUGE("compression_dictionary_bytes", read_dictionary_bytes),
     .help = "Their memory, which counts towards `maxmemory`."},
    {GAUGE("compression_dictionary_age_seconds", read_oldest), .help = "The age of the oldest."},
    {GAUGE("compression_dictionaries_overdue", read_overdue),
     .help = "Dictionaries that are over 24 hours old, and should have been retired."},
    {COUNTER("decompressions", store, compression.decompressions), .help = "Times that a value was decompressed."},
    {COUNTER("decompressed_bytes", store, compression.decompressed_bytes), .help = "The bytes that this gave."},
    {COUNTER("decompression_failures", store, compression.decode_failures),
     .help = "Times that a value did not decode."},
    {COUNTER("decompressions_for_edits", store, compression.made_plain),
     .help = "Values that were made plain to be changed in place."},
    {0},
};

const metric compressor_metrics[] = {
    {COUNTER("compression_attempts", compressor, attempts), .help = "Values that this node tried to compress."},
    {COUNTER("compression_misses", compressor, failures), .help = "Those among them that did not shrink enough."},
    {COUNTER("compression_skips", compressor, skips),
     .help = "Values that it did not try, because others like them had not shrunk."},
    {TIME("compression", compressor), .help = "The time that compressing took, for writes and in the background."},
    {0},
};

const metric trainer_metrics[] = {
    {GAUGE("compression_training_running", read_training), .help = "1 from the start of a sample until its result."},
    {COUNTER("compression_trainings", trainer, trainings), .help = "Trainings, whether or not their result was used."},
    {TIME("compression_training", trainer), .help = "The time that they took, on a thread of their own."},
    {0},
};

const metric recoder_metrics[] = {
    {GAUGE("compression_pass_running", read_recoding),
     .help = "1 while old values are still to be compressed, given another dictionary or made plain."},
    {COUNTER("compression_passes", recoder, passes), .help = "Times that this work has been through all keys."},
    {COUNTER("compression_recoded_values", recoder, recoded), .help = "The values that it has changed."},
    {TIME("compression_pass", recoder), .help = "The time that it took."},
    {0},
};
