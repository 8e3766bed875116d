/* Coordinates, units and distances in requests and replies. */
#pragma once

#include "proto/reply.h"
#include "server/commands/geo/geohash.h"

/* These two append an error reply's text to `problem` if they return false. */

/* Reads the two words at `words`. */
bool geo_parse_point(const slice *words, geo_point *point, buffer *problem);
bool geo_parse_unit(slice word, double *unit_m, buffer *problem);

/* Appends the text, and returns false. */
static inline bool geo_fail(buffer *problem, const char *text) {
    buffer_append(problem, slice_of(text));
    return false;
}

/* Replies with the problem, and frees it. */
void geo_reply_problem(reply *reply, buffer *problem);

/* For a point that geo_point_of has given. */
void geo_reply_point(reply *reply, geo_point point);

/* With four decimals. */
void geo_reply_distance(reply *reply, double distance);
