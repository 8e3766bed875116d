/* Data files. If the first byte is even, the rest is the file. Otherwise it is steps that write one, with the right
 * checksums: a byte, and what it takes.
 *
 * A file is loaded or refused. One that loads must pass `lapsed --check`, must load the same when it is cut where the
 * loader says that it ends, and commands must work on its data. */
#include <sys/mman.h>
#include <unistd.h>

#include "server/persist/file_check.h"
#include "tests/fuzz/records.h"

enum { AS_IT_IS, IN_STEPS };

typedef enum step {
    ADD_BYTES, /* a string, as it is */
    ADD_FRAME, /* a string, behind its length */
    ADD_FULL_WELCOME,
    ADD_WELCOME,
    ADD_HEARTBEAT,
    ADD_RECORDS,
    ADD_CONTINUED_RECORDS,
    ADD_CHUNK,
    ADD_SYNC_DONE,
    END_BLOCK,
    TEAR, /* a byte for how much to cut off the file, and one for how many zeros to add */
    STEP_COUNT,
} step;

enum { STEP_LIMIT = 64 };

typedef struct author {
    buffer file, frames;
    file_position position;
    uint64_t offset;
} author;

/* The input dictates the clocks. A small number for the wall clock puts it near the loader's. */
static void add_timed_message(author *author, step step, slice *input) {
    Wire__Origin origin = WIRE__ORIGIN__INIT;
    Wire__Clock clock = WIRE__CLOCK__INIT;
    clock.origin = &origin;
    origin.is_primary = take_byte(input) % 2;
    origin.wall_us = take_number(input) ^ START_UNIX_US;
    origin.boot_us = take_number(input);
    clock.now_us = take_number(input);
    clock.unix_offset_ms = take_number(input);
    if (step == ADD_HEARTBEAT) {
        Wire__Heartbeat heartbeat = WIRE__HEARTBEAT__INIT;
        heartbeat.clock = &clock;
        append_down(&author->frames, (Wire__Down)DOWN(HEARTBEAT, heartbeat, &heartbeat));
        return;
    }
    lineage lineage = {.count = 1};
    history_make_id(lineage.histories[0].id, &(generator){0});
    if (step == ADD_FULL_WELCOME) author->offset = (uint64_t)take_number(input);
    Wire__History newest = lineage_describe(&lineage, 0, author->offset);
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.full_sync = step == ADD_FULL_WELCOME;
    welcome.n_lineage = welcome.n_key_counts = 1;
    welcome.lineage = &(Wire__History *){&newest};
    welcome.key_counts = &(uint64_t){(uint64_t)take_number(input)};
    welcome.clock = &clock;
    append_down(&author->frames, (Wire__Down)DOWN(WELCOME, welcome, &welcome));
}

static void end_block(author *author) {
    format_append_block(&author->file, &author->position, buffer_slice(&author->frames));
    buffer_clear(&author->frames);
}

static void tear(buffer *file, slice *input) {
    size_t cut = take_byte(input), zeros = take_byte(input);
    file->length -= MIN(cut, file->length);
    memset(buffer_extend(file, zeros), 0, zeros);
}

static void take_step(author *author, step step, slice *input) {
    size_t length = author->frames.length;
    Wire__SyncDone done = WIRE__SYNC_DONE__INIT;
    done.offset = author->offset;
    switch (step) {
    case ADD_BYTES: buffer_append(&author->frames, take_string(input)); break;
    case ADD_FRAME: take_frame(input, &author->frames); break;
    case ADD_CHUNK: take_batch(input, AS_CHUNK, &author->frames); break;
    case ADD_RECORDS:
    case ADD_CONTINUED_RECORDS:
        take_batch(input, step == ADD_RECORDS ? AS_RECORDS : AS_CONTINUED_RECORDS, &author->frames);
        author->offset += author->frames.length - length;
        break;
    case ADD_SYNC_DONE: append_down(&author->frames, (Wire__Down)DOWN(SYNC_DONE, sync_done, &done)); break;
    case END_BLOCK: end_block(author); break;
    case TEAR: tear(&author->file, input); break;
    default: add_timed_message(author, step, input);
    }
}

static buffer write_file(slice input) {
    author author = {0};
    if (take_byte(&input) % 2 == AS_IT_IS) {
        buffer_append(&author.file, input);
        return author.file;
    }
    author.position = format_append_header(&author.file);
    for (int steps = 0; input.length && steps < STEP_LIMIT; steps++)
        take_step(&author, take_byte(&input) % STEP_COUNT, &input);
    if (author.frames.length) end_block(&author);
    buffer_free(&author.frames);
    return author.file;
}

typedef struct outcome {
    bool is_loaded;
    uint64_t kept_bytes, offset, digest;
} outcome;

/* Into a node that follows one which is not there, and so has a stream that is demoted. */
static outcome load(cluster *cluster, scanner scanner) {
    cluster_follow(cluster, PRIMARY, REPLICA(0));
    repl_stream *stream = cluster_node(cluster, PRIMARY)->stream;
    loader *loader = loader_create(stream, scanner, "input");
    bool is_loaded = loader_step(loader, NEVER) == LOAD_DONE;
    EXPECT(is_loaded == !loader->problem.length);
    outcome outcome = {is_loaded, loader->kept.bytes, repl_stream_offset(stream), cluster_digest(cluster, PRIMARY)};
    loader_destroy(loader);
    return outcome;
}

/* This time it is read through a descriptor. */
static void expect_the_same_when_cut(slice file, outcome expected) {
    EXPECT(expected.kept_bytes <= file.length);
    int descriptor = memfd_create("input", 0);
    EXPECT(write(descriptor, file.data, expected.kept_bytes) == (ssize_t)expected.kept_bytes);
    cluster *cluster = nodes_start(0);
    outcome again = load(cluster, scanner_of_file(descriptor, expected.kept_bytes, NULL));
    EXPECT(again.is_loaded && again.kept_bytes == expected.kept_bytes);
    EXPECT(again.offset == expected.offset && again.digest == expected.digest);
    nodes_stop(cluster);
    close(descriptor);
}

void fuzz_try(slice input) {
    buffer file = write_file(input);
    buffer_shrink(&file); /* so that ASan sees a read past the end */
    cluster *cluster = nodes_start(0);
    outcome outcome = load(cluster, scanner_of_bytes(buffer_slice(&file)));

    file_check *check =
        file_check_create(scanner_of_bytes(buffer_slice(&file)), "input", cluster_node(cluster, PRIMARY)->host.clock);
    bool passes = loader_step(check->loader, NEVER) == LOAD_DONE;
    EXPECT(!outcome.is_loaded || (passes && repl_stream_offset(check->stream) == outcome.offset));
    file_check_destroy(check);

    if (outcome.is_loaded) {
        cluster_follow(cluster, PRIMARY, NOBODY);
        nodes_exercise(cluster, PRIMARY);
    }
    nodes_stop(cluster);
    if (outcome.is_loaded) expect_the_same_when_cut(buffer_slice(&file), outcome);
    buffer_free(&file);
}

static void dictate(buffer *input, step step) {
    static const uint8_t plain_bytes[STEP_COUNT] = {
        [ADD_FULL_WELCOME] = 7, [ADD_WELCOME] = 6, [ADD_HEARTBEAT] = 5, [TEAR] = 2};
    buffer_append_byte(input, (char)step);
    memset(buffer_extend(input, plain_bytes[step]), 1, plain_bytes[step]);
    if (step >= ADD_RECORDS && step <= ADD_CHUNK) dictate_sample(input);
}

/* Each is offered in steps, as a whole file, and with its frames as strings, whose bytes the fuzzer can change. */
static void offer(const step *steps, size_t count) {
    buffer input = {0}, whole = {0}, framed = {0};
    buffer_append_byte(&input, IN_STEPS);
    for (size_t i = 0; i < count; i++) dictate(&input, steps[i]);
    fuzz_offer_seed(buffer_slice(&input));

    buffer file = write_file(buffer_slice(&input));
    buffer_append_byte(&whole, AS_IT_IS);
    buffer_append(&whole, buffer_slice(&file));
    fuzz_offer_seed(buffer_slice(&whole));

    buffer_append_byte(&framed, IN_STEPS);
    scanner scanner = scanner_of_bytes(buffer_slice(&file));
    for (slice frames; scanner_next(&scanner, &frames) == SCANNED_BLOCK;)
        while (frames.length) dictate_frame(&framed, ADD_FRAME, take_bytes(&frames, frame_bytes(frames)));
    fuzz_offer_seed(buffer_slice(&framed));
    buffer_free(&input);
    buffer_free(&whole);
    buffer_free(&framed);
    buffer_free(&file);
}

#define OFFER(...) offer((step[]){__VA_ARGS__}, COUNT_OF(((step[]){__VA_ARGS__})))

void fuzz_prepare(void) {
    fuzz_offer_words(EXTREME_NUMBERS);
    OFFER(ADD_FULL_WELCOME, ADD_CHUNK, END_BLOCK, ADD_RECORDS, ADD_SYNC_DONE);
    OFFER(ADD_FULL_WELCOME, ADD_SYNC_DONE, END_BLOCK, ADD_RECORDS, ADD_HEARTBEAT, END_BLOCK, ADD_HEARTBEAT, END_BLOCK,
          TEAR);
    OFFER(ADD_FULL_WELCOME, ADD_SYNC_DONE, ADD_CONTINUED_RECORDS, END_BLOCK, ADD_WELCOME, ADD_RECORDS);
}
