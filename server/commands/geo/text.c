#include "server/commands/geo/text.h"

#include "common/number.h"

enum { DISTANCE_DECIMALS = 4, COORDINATE_DECIMALS = 17 };

#define DISTANCE_SCALE 10000
#define COORDINATE_SCALE UINT64_C(100000000000000000)

bool geo_parse_point(const slice *words, geo_point *point, buffer *problem) {
    if (!parse_double(words[0], &point->longitude) || !parse_double(words[1], &point->latitude))
        return geo_fail(problem, "value is not a valid float");
    if (geo_is_on_map(*point)) return true;
    buffer_print(problem, "invalid longitude,latitude pair %f,%f", point->longitude, point->latitude);
    return false;
}

bool geo_parse_unit(slice word, double *unit_m, buffer *problem) {
    *unit_m = slice_is(word, "m")    ? 1
              : slice_is(word, "km") ? 1000
              : slice_is(word, "ft") ? 0.3048
              : slice_is(word, "mi") ? 1609.34
                                     : 0;
    return *unit_m != 0 || geo_fail(problem, "unsupported unit provided. please use M, KM, FT, MI");
}

void geo_reply_problem(reply *reply, buffer *problem) {
    reply_error(reply, "ERR %s", buffer_text(problem));
    buffer_free(problem);
}

/* Writes a number backwards from `end`, with a point before its last `decimals` digits, and returns its start. */
static char *put_fixed_point(char *end, uint64_t number, int decimals) {
    for (int i = 0; i < decimals; i++, number /= 10) *--end = (char)('0' + number % 10);
    *--end = '.';
    do *--end = (char)('0' + number % 10);
    while (number /= 10);
    return end;
}

void geo_reply_distance(reply *reply, double distance) {
    char text[DOUBLE_TEXT_BYTES], *end = text + sizeof text;
    const char *start = put_fixed_point(end, (uint64_t)llrint(distance * DISTANCE_SCALE), DISTANCE_DECIMALS);
    reply_bulk(reply, (slice){start, (size_t)(end - start)});
}

/* The degrees times COORDINATE_SCALE, rounded exactly and to even, as printf does. The middle of a cell is over 1e-6
 * from 0, so the shift is below 128; and 180 degrees just fit into the result. */
static uint64_t scaled_degrees(double degrees) {
    __extension__ typedef unsigned __int128 wide;
    uint64_t bits, leading_one = UINT64_C(1) << 52;
    memcpy(&bits, &degrees, sizeof bits);
    int shift = 1075 - (int)(bits >> 52);
    wide product = (wide)((bits & (leading_one - 1)) | leading_one) * COORDINATE_SCALE;
    return (uint64_t)((product + ((wide)1 << (shift - 1)) - 1 + (product >> shift & 1)) >> shift);
}

/* The text of format_decimal, which takes twenty times as long. */
static void reply_degrees(reply *reply, double degrees) {
    char text[DOUBLE_TEXT_BYTES], *end = text + sizeof text;
    char *start = put_fixed_point(end, scaled_degrees(fabs(degrees)), COORDINATE_DECIMALS);
    if (degrees < 0) *--start = '-';
    while (end[-1] == '0') end--;
    if (end[-1] == '.') end--;
    reply_double_text(reply, (slice){start, (size_t)(end - start)});
}

void geo_reply_point(reply *reply, geo_point point) {
    reply_array(reply, 2);
    reply_degrees(reply, point.longitude);
    reply_degrees(reply, point.latitude);
}
