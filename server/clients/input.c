/* Chooses where a client's next bytes are read to, and when to stop reading. */
#include "server/clients/input.h"

#include "server/clients/clients.h"

enum {
    READ_BYTES = 64 * KIB,
    SHORT_READ_BYTES = 4 * KIB, /* while buffers are short, or a large argument is likely to come */
    LONGEST_READ_BYTES = MIB,   /* within one long request */
    CARRIED_BYTES = 16 * KIB,   /* the start of a request moves back into the arena if it is no longer than this */
    INDEXES_BYTES = 256 * KIB,  /* in one turn; further requests are parsed again */
    ARRIVED_PART = 32,          /* a huge argument is allocated in full only once 1/32 of it has arrived */
};

void input_init(input *input, meter *meter, int64_t now_ms) {
    *input = (struct input){.unread = SLICE(""),
                            .kept.meter = meter,
                            .is_exhausted = true,
                            .is_reading = true,
                            .received_ms = now_ms,
                            .arguments.items.meter = meter};
}

void input_free(input *input) {
    buffer_free(&input->kept);
    segments_clear(&input->arguments);
}

static char *reserve_in_arena(input *input, buffer *arena) {
    char *end = arena->data + arena->length;
    if (input->unread.length && !input->kept.data && input->unread.data + input->unread.length == end) return end;
    slice_copy(end, input->unread);
    input->unread.data = end;
    arena->length += input->unread.length;
    buffer_free(&input->kept);
    return arena->data + arena->length;
}

/* Moves the unread bytes from the arena to the client's own buffer, and reserves `room` after them. */
static void keep_unread(input *input, size_t room) {
    buffer *kept = &input->kept;
    size_t length = input->unread.length;
    if (!kept->data)
        buffer_append(kept, input->unread);
    else if (kept->length > 2 * length)
        buffer_remove_first(kept, kept->length - length);
    buffer_reserve(kept, room);
    input->unread.data = kept->data + kept->length - length;
}

/* The part of a large argument that comes with its header has to be copied to its blob, so less is better there. */
static size_t read_bytes(const client *client) {
    return client->input.sends_large_arguments || buffers_are_short(client->clients) ? SHORT_READ_BYTES : READ_BYTES;
}

/* Whether to read more. A client whose requests cannot run is still read, since many write a whole pipeline before they
 * read anything. A blocked or paused client will resume by itself, so reading stops before its input would get it
 * closed. */
static bool may_read(const client *client) {
    const clients *clients = client->clients;
    size_t length = client->input.unread.length;
    if (client->routing.unanswered && client->input.is_exhausted && length >= LONGEST_READ_BYTES)
        return false; /* a large request is admitted only once the earlier ones are answered */
    if (client->input.is_exhausted || length < MAX(client->input.progress.needed_bytes, read_bytes(client)))
        return true;
    if (client_may_run(client) || session_needs_auth(clients->host.dispatcher, &client->session)) return false;
    if (client->wait.kind && !buffers_have_room(clients, 2 * client->input.kept.capacity + READ_BYTES)) return false;
    return length < (size_t)clients->host.options->input_limit_bytes;
}

static char *reserve_in_blob(const input *input, size_t *capacity) {
    const blob *last = segments_at(&input->arguments, segments_count(&input->arguments) - 1)->blob;
    *capacity = input->unfilled_bytes;
    return last->bytes + last->length - input->unfilled_bytes;
}

/* A client gets one read's worth in a turn, unless that is not even a whole request. */
char *input_reserve(void *owner, size_t *capacity) {
    client *client = owner;
    input *input = &client->input;
    buffer *arena = &client->clients->arena;
    if (input->unfilled_bytes) return reserve_in_blob(input, capacity);

    size_t length = input->unread.length, usual_bytes = read_bytes(client);
    bool has_enough = list_is_linked(&client->in_ready) && length >= MAX(usual_bytes, input->progress.needed_bytes);
    *capacity = 0;
    if (client->is_running || has_enough) return NULL;
    if (!may_read(client)) {
        client_touch(client);
        return NULL;
    }
    *capacity = MAX(usual_bytes, MIN(input->progress.checked_bytes, LONGEST_READ_BYTES));
    if (length <= CARRIED_BYTES && arena->capacity - arena->length >= length + *capacity)
        return reserve_in_arena(input, arena);
    keep_unread(input, *capacity);
    return input->kept.data + input->kept.length;
}

void input_received(void *owner, size_t count) {
    client *client = owner;
    input *input = &client->input;
    client->clients->counters.input_bytes += count;
    input->received_bytes += count;
    if (count) input->received_ms = client->clients->host.clock->local_ms;
    if (input->unfilled_bytes) {
        input->unfilled_bytes -= count;
        return;
    }
    (input->kept.data ? &input->kept : &client->clients->arena)->length += count;
    input->unread.length += count;
    input->is_exhausted &= count == 0;
    client_wake(client);
}

/* The index is of use only if the bytes start a request. */
void input_parsed(void *owner, size_t count, slice index) {
    client *client = owner;
    input *input = &client->input;
    buffer *indexes = &client->clients->indexes;
    bool is_within_request = input->progress.missing_arguments || input->remainder.bytes || input->remainder.arguments;
    if (input->unread.length != count || is_within_request || indexes->length + index.length > INDEXES_BYTES) return;
    input->index_start = indexes->length;
    buffer_append(indexes, index);
    input->index_end = indexes->length;
}

void input_put_back(client *client, slice requests) {
    input *input = &client->input;
    buffer joined = {.meter = input->kept.meter};
    buffer_reserve(&joined, requests.length + input->unread.length);
    buffer_append(&joined, requests);
    buffer_append(&joined, input->unread);
    buffer_free(&input->kept);
    input->kept = joined;
    input->unread = buffer_slice(&joined);
    input->progress = (request_progress){0};
    input->is_exhausted = false;
    input_drop_index(input);
}

void input_set_parsing(client *client, bool parsing) {
    transport *transport = client->transport;
    if (parsing != client->input.is_parsed_ahead && transport->operations->set_parsing)
        transport->operations->set_parsing(transport, parsing);
    client->input.is_parsed_ahead = parsing;
}

/* Moves the large argument that is arriving to a blob, into which the rest of it will be read. */
static void detach_argument(client *client) {
    input *input = &client->input;
    size_t length = input->progress.argument_bytes, start = input->progress.needed_bytes - 2 - length;
    slice arrived = slice_after(input->unread, start);
    meter *holder = input->arguments.items.meter;
    blob *argument = blob_create(client_account(client), holder, length);
    slice_copy(argument->bytes, arrived);
    segments_append(&input->arguments, (segment){argument, blob_slice(argument), start});
    blob_release(argument, holder);

    if (input->kept.data) input->kept.length -= arrived.length;
    input->unread.length = start;
    input->sends_large_arguments = true;
    input->unfilled_bytes = length - arrived.length;
    input->progress.needed_bytes = start + 2;
    input->progress.argument_bytes = 0;
}

static void drop_request(input *input) {
    input->unread = slice_after(input->unread, input->progress.checked_bytes);
    input->remainder = (request_remainder){.arguments = input->progress.missing_arguments};
    input->progress = (request_progress){0};
    input->is_exhausted = false;
    input_end_request(input);
}

/* Checks a partly read request against the buffer limits. All earlier requests have run by now, so an error is in the
 * right order among the replies. */
static void admit_incomplete_request(client *client) {
    input *input = &client->input;
    size_t missing_bytes = input->progress.needed_bytes - MIN(input->progress.needed_bytes, input->unread.length);
    size_t request_bytes = input->arguments.bytes + input->unread.length + missing_bytes;
    if (request_bytes > input->request_bytes && !buffers_admit_request(client, request_bytes, missing_bytes)) {
        drop_request(input);
        return;
    }
    input->request_bytes = MAX(input->request_bytes, request_bytes);
    size_t length = input->progress.argument_bytes;
    bool may_allocate = length <= MIB || length + 2 - missing_bytes >= length / ARRIVED_PART;
    if (length >= DETACHED_ARGUMENT_BYTES && missing_bytes > 2 && may_allocate) detach_argument(client);
}

/* Shrinks the large buffer that a long request or pipeline leaves behind. */
static void trim_kept(input *input, size_t read_bytes) {
    buffer *kept = &input->kept;
    if (kept->capacity <= 3 * (input->unread.length + read_bytes)) return;
    buffer_remove_first(kept, kept->length - input->unread.length);
    buffer_shrink(kept);
    input->unread.data = kept->data;
}

void input_end_turn(client *client) {
    input *input = &client->input;
    if (input->is_exhausted && input->progress.missing_arguments && client_may_run(client) &&
        !client->routing.unanswered)
        admit_incomplete_request(client);
    if (input->unread.length) {
        keep_unread(input, 0);
        trim_kept(input, read_bytes(client));
    } else {
        buffer_free(&input->kept);
        input->unread = SLICE("");
    }
    if (client->transport->operations->set_parsing) {
        input_drop_index(input);
        input_set_parsing(client, !session_needs_auth(client->clients->host.dispatcher, &client->session));
    }
    bool wants_input = client->state == CLIENT_OPEN && !input->has_ended && may_read(client);
    if (wants_input != input->is_reading) transport_set_reading(client->transport, wants_input);
    input->is_reading = wants_input;
}
