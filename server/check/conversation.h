/* Requests to another Redis server and its answers, in RESP2, for a caller that can wait. No answer is trusted. */
#pragma once

#include "proto/reply.h"

enum { ANSWER_LIMIT_BYTES = 256 * MIB };

typedef enum answer_kind {
    ANSWER_NONE, /* the conversation has failed, or an array has no more elements */
    ANSWER_ERROR,
    ANSWER_TEXT,
    ANSWER_NUMBER,
    ANSWER_NULL,
    ANSWER_ARRAY,
} answer_kind;

typedef struct answer {
    answer_kind kind;
    slice text;     /* of a failure or an error: why. Of an array: the elements that have not been taken. */
    int64_t number; /* of an array: its length */
} answer;

/* Sends from the front of `output` until it has added to `input`. If it cannot, `problem` says why. */
typedef void exchange_function(void *context, buffer *output, buffer *input, buffer *problem);

/* Set the first two fields, and zero the rest. */
typedef struct conversation {
    exchange_function *exchange;
    void *context;

    reply requests;
    buffer input;
    size_t taken_bytes;
    buffer problem; /* once there is one, every answer is ANSWER_NONE */
} conversation;

void conversation_queue(conversation *conversation, const slice *words, size_t count);

#define CONVERSATION_QUEUE(conversation, ...)                                                                          \
    conversation_queue((conversation), (const slice[]){__VA_ARGS__}, COUNT_OF(((const slice[]){__VA_ARGS__})))

/* The answer to the oldest request that has had none. It is valid until the next. */
answer conversation_receive(conversation *conversation);

/* For words that are separated by single spaces, while no other request is waiting. */
answer conversation_ask(conversation *conversation, const char *words);

void conversation_free(conversation *conversation);

/* Takes the first element off an array. */
answer answer_take(answer *array);

/* For a message about an answer that is not what was asked for. */
slice answer_fault(answer answer);
