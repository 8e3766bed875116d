/* Whatever is done to a file's bytes, loading it gives a state that the node went through, or a refusal. */
#include "replication/feature_level.h"
#include "server/persist/loader.h"
#include "tests/sim/recorder.h"
#include "tests/unit/server/store/fixture.h"

typedef struct outcome {
    bool is_loaded;
    uint64_t digest, kept_bytes;
    char problem[512];
} outcome;

static outcome load(slice file) {
    fixture *data = fixture_create(&(generator){1}, (store_options){0});
    data->role = ROLE_REPLICA;
    store_dataset dataset = store_dataset_make(data->store);
    cluster_clock clock;
    clock_start(&clock, system_clock);
    replication_options options = {0};
    logger logger = {0};
    repl_stream *stream = repl_stream_create(
        (replication_host){&options, &dataset.dataset, &clock, &logger, .role = &data->role}, &(generator){1});
    repl_stream_demote(stream);

    loader *loader = loader_create(stream, scanner_of_bytes(file), "the-file");
    outcome result = {.is_loaded = loader_step(loader, NEVER) == LOAD_DONE};
    result.digest = store_digest(data->store);
    result.kept_bytes = loader->kept.bytes;
    snprintf(result.problem, sizeof result.problem, "%s", buffer_text(&loader->problem));
    loader_destroy(loader);
    repl_stream_destroy(stream);
    fixture_destroy(data);
    return result;
}

static const char *const changes[] = {
    "SET text new EX 1000", "RPUSH list c",        "MULTI\nINCR count\nSADD set z\nEXEC",
    "RENAME hash moved",    "SETRANGE text 9 far", "SWAPDB 0 2",
};

typedef struct sample {
    cluster *cluster;
    recorder *log;
    struct state {
        uint64_t file_bytes, digest;
    } states[1 + COUNT_OF(changes)];
} sample;

static sample record_sample(void) {
    sample made = {cluster_start(.flags = "--databases 3")};
    cluster_run(made.cluster, PRIMARY, "SET text old\nRPUSH list a b\nSADD set x\nHSET hash f v\nZADD scores 1.5 m");
    made.log = recorder_start(made.cluster, PRIMARY);
    for (size_t i = 0; i < COUNT_OF(made.states); i++) {
        if (i) {
            cluster_run(made.cluster, PRIMARY, "%s", changes[i - 1]);
            recorder_add_block(made.log, SIZE_MAX);
        }
        made.states[i] = (struct state){made.log->file.length, cluster_digest(made.cluster, PRIMARY)};
    }
    return made;
}

static void free_sample(sample *sample) {
    cluster_stop(sample->cluster);
    recorder_destroy(sample->log);
}

/* The file is intact up to `length`. The snapshot's last block may hold no more than a heartbeat. */
static void expect_prefix(const sample *sample, size_t length, outcome result) {
    const struct state *last = NULL;
    for (size_t i = 0; i < COUNT_OF(sample->states); i++)
        if (sample->states[i].file_bytes <= length) last = &sample->states[i];
    if (last)
        EXPECT(result.is_loaded && result.digest == last->digest && result.kept_bytes == last->file_bytes);
    else
        EXPECT(!result.is_loaded || result.digest == sample->states[0].digest);
}

START_TEST(log_torn_at_any_byte_gives_every_whole_block) {
    sample sample = record_sample();
    buffer *file = &sample.log->file;
    size_t whole_bytes = file->length;
    memset(buffer_extend(file, 100), 0, 100);
    for (size_t length = whole_bytes + 1; length--;) {
        file->data[length] = 0;
        expect_prefix(&sample, length, load(slice_first(buffer_slice(file), length)));
        expect_prefix(&sample, length, load(slice_first(buffer_slice(file), whole_bytes)));
        expect_prefix(&sample, length, load(buffer_slice(file)));
    }
    free_sample(&sample);
}
END_TEST

START_TEST(any_flipped_bit_is_refused) {
    sample sample = record_sample();
    buffer *file = &sample.log->file;
    unsigned char *bytes = (unsigned char *)file->data;
    for (size_t bit = 0; bit < 8 * file->length; bit++) {
        bytes[bit / 8] ^= 1U << bit % 8;
        outcome result = load(buffer_slice(file));
        EXPECT(!result.is_loaded && strstr(result.problem, "the-file, at offset") && strstr(result.problem, "backup"));
        bytes[bit / 8] ^= 1U << bit % 8;
    }
    ck_assert(load(buffer_slice(file)).is_loaded);
    free_sample(&sample);
}
END_TEST

START_TEST(missing_block_is_refused_and_the_advice_keeps_what_is_before_it) {
    sample sample = record_sample();
    buffer *file = &sample.log->file;
    size_t start = sample.states[2].file_bytes, end = sample.states[3].file_bytes;
    memmove(file->data + start, file->data + end, file->length - end);
    file->length -= end - start;

    char advice[64];
    snprintf(advice, sizeof advice, "truncate -s %zu the-file", start);
    outcome result = load(buffer_slice(file));
    ck_assert(!result.is_loaded && strstr(result.problem, advice));
    free_sample(&sample);
}
END_TEST

START_TEST(unknown_kind_of_message_is_refused_as_newer) {
    sample sample = record_sample();
    format_append_block(&sample.log->file, &sample.log->position, SLICE("\3\0\0\0\xfa\x01\0"));
    outcome result = load(buffer_slice(&sample.log->file));
    ck_assert(!result.is_loaded && strstr(result.problem, "A newer Lapse wrote it"));
    free_sample(&sample);
}
END_TEST

/* Loads the sample's log with one more batch, of a Flush that the argument has changed. */
static outcome load_with_changed_batch(void (*change)(Wire__Batch *records)) {
    sample sample = record_sample();
    batch batch;
    batch_init(&batch, NULL);
    batch_append(&batch, &(record){RECORD_FLUSH});
    Wire__Batch records = batch_frame(&batch, 0);
    change(&records);
    buffer frame = {0};
    frame_append(&frame, &((Wire__Down)DOWN(RECORDS, records, &records)).base);
    format_append_block(&sample.log->file, &sample.log->position, buffer_slice(&frame));
    outcome result = load(buffer_slice(&sample.log->file));
    buffer_free(&frame);
    batch_free(&batch);
    free_sample(&sample);
    return result;
}

static void give_new_kind(Wire__Batch *records) { records->kinds.data[1] = RECORD_KIND_COUNT; }

static void give_new_level(Wire__Batch *records) { records->data_level = FEATURE_LEVEL + 1; }

static void give_new_event(Wire__Batch *records) { records->events.data[1] = EVENT_COUNT; }

START_TEST(newer_records_are_called_that_and_not_damage) {
    outcome results[] = {load_with_changed_batch(give_new_kind), load_with_changed_batch(give_new_level)};
    for (const outcome *each = results; each < results + COUNT_OF(results); each++)
        ck_assert(!each->is_loaded && strstr(each->problem, "A newer Lapse wrote it") &&
                  !strstr(each->problem, "truncate"));
    ck_assert(load_with_changed_batch(give_new_event).is_loaded);
}
END_TEST

SUITE("cluster/damage", newer_records_are_called_that_and_not_damage, log_torn_at_any_byte_gives_every_whole_block,
      any_flipped_bit_is_refused, missing_block_is_refused_and_the_advice_keeps_what_is_before_it,
      unknown_kind_of_message_is_refused_as_newer)
