#include "server/check/conversation.h"

enum { LINE_LIMIT_BYTES = 64 * KIB };

typedef enum read_status { READ_WHOLE, READ_PARTLY, READ_WRONGLY } read_status;

/* Takes a value off `bytes`, but of an array only the header. */
static read_status take_item(slice *bytes, answer *item) {
    slice start = slice_first(*bytes, LINE_LIMIT_BYTES);
    if (start.length && (!start.data[0] || !strchr("+-:$*", start.data[0]))) return READ_WRONGLY;
    const char *end = memmem(start.data, start.length, "\r\n", 2);
    if (!end) return start.length < LINE_LIMIT_BYTES ? READ_PARTLY : READ_WRONGLY;
    char type = start.data[0];
    *item = (answer){type == '-' ? ANSWER_ERROR : ANSWER_TEXT, {start.data + 1, (size_t)(end - start.data) - 1}};
    slice rest = slice_after(*bytes, item->text.length + 3);
    if (type != '+' && type != '-' && !parse_integer(item->text, &item->number)) return READ_WRONGLY;
    if (type == ':') {
        item->kind = ANSWER_NUMBER;
    } else if (item->number < -1 || item->number > (int64_t)ANSWER_LIMIT_BYTES) {
        return READ_WRONGLY;
    } else if (item->number == -1) {
        item->kind = ANSWER_NULL;
    } else if (type == '*') {
        item->kind = ANSWER_ARRAY;
    } else if (type == '$') {
        size_t length = (size_t)item->number;
        if (rest.length < length + 2) return READ_PARTLY;
        if (!slice_starts_with(slice_after(rest, length), SLICE("\r\n"))) return READ_WRONGLY;
        item->text = slice_first(rest, length);
        rest = slice_after(rest, length + 2);
    }
    *bytes = rest;
    return READ_WHOLE;
}

/* Takes `*missing` values, with their elements. Nesting only adds to that count, so it needs no limit. */
static read_status skip_values(slice *bytes, int64_t *missing) {
    for (answer item; *missing; *missing += (item.kind == ANSWER_ARRAY ? item.number : 0) - 1) {
        read_status status = take_item(bytes, &item);
        if (status != READ_WHOLE) return status;
    }
    return READ_WHOLE;
}

answer answer_take(answer *array) {
    answer item;
    if (array->kind != ANSWER_ARRAY || take_item(&array->text, &item) != READ_WHOLE)
        return (answer){ANSWER_NONE, SLICE("")};
    if (item.kind != ANSWER_ARRAY) return item;
    item.text = array->text;
    skip_values(&array->text, &(int64_t){item.number});
    item.text.length -= array->text.length;
    return item;
}

slice answer_fault(answer answer) {
    bool says_why = (answer.kind == ANSWER_NONE || answer.kind == ANSWER_ERROR) && answer.text.length;
    return says_why ? answer.text : SLICE("the answer is not of the usual form");
}

void conversation_queue(conversation *conversation, const slice *words, size_t count) {
    if (conversation->problem.length) return;
    reply_array(&conversation->requests, count);
    for (size_t i = 0; i < count; i++) reply_bulk(&conversation->requests, words[i]);
}

answer conversation_receive(conversation *conversation) {
    buffer *input = &conversation->input, *problem = &conversation->problem;
    size_t checked_bytes = 0;
    for (int64_t missing = 1; !problem->length;) {
        slice unread = slice_after(buffer_slice(input), conversation->taken_bytes);
        slice rest = slice_after(unread, checked_bytes);
        read_status status = skip_values(&rest, &missing);
        checked_bytes = unread.length - rest.length;
        if (status == READ_WHOLE) {
            conversation->taken_bytes += checked_bytes;
            return answer_take(&(answer){ANSWER_ARRAY, slice_first(unread, checked_bytes)});
        }
        if (status == READ_WRONGLY) {
            buffer_print(problem, "it does not answer as a Redis server does");
        } else if (unread.length > ANSWER_LIMIT_BYTES) {
            buffer_print(problem, "an answer is over %zu MiB", ANSWER_LIMIT_BYTES / MIB);
        } else {
            if (conversation->taken_bytes) buffer_remove_first(input, conversation->taken_bytes);
            conversation->taken_bytes = 0;
            conversation->exchange(conversation->context, &conversation->requests.bytes, input, problem);
        }
    }
    return (answer){ANSWER_NONE, buffer_slice(problem)};
}

answer conversation_ask(conversation *conversation, const char *words) {
    buffer split = {0};
    for (slice rest = slice_of(words); rest.length;) *BUFFER_PUSH(&split, slice) = slice_take_until(&rest, SLICE(" "));
    conversation_queue(conversation, BUFFER_ITEMS(&split, slice), BUFFER_COUNT(&split, slice));
    buffer_free(&split);
    return conversation_receive(conversation);
}

void conversation_free(conversation *conversation) {
    buffer_free(&conversation->requests.bytes);
    buffer_free(&conversation->input);
    buffer_free(&conversation->problem);
}
