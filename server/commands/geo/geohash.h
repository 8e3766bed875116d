/* Points on the Earth, the scores that stand for them in a sorted set, and distances.
 *
 * The map is a grid of 2^26 columns and rows. A score is a cell's column and row with their bits interleaved, so each
 * cell of a coarser grid is one range of scores. Clients compare scores, coordinates and distances with Redis's as
 * text, so the order of the floating-point operations here must not change. */
#pragma once

#include <math.h>

#include "common/containers/slice.h"

#define EARTH_RADIUS_M 6372797.560856
#define LONGITUDE_LIMIT 180.0
#define LATITUDE_LIMIT 85.05112878 /* that of the Web Mercator projection */

enum { GRID_BITS = 26, GEOHASH_TEXT_BYTES = 11 };

#define ROW_MASK UINT64_C(0x5555555555555555)
#define COLUMN_MASK (~ROW_MASK)

/* In degrees. */
typedef struct geo_point {
    double longitude, latitude;
} geo_point;

typedef struct geo_bounds {
    double west, east, south, north;
} geo_bounds;

/* A cell of the grid that has 2^`bits` columns and rows. A point on the map's eastern or northern edge is in column or
 * row 2^`bits`, just outside. */
typedef struct geo_cell {
    uint32_t column, row;
    int bits;
} geo_cell;

static inline double radians_of(double degrees) { return degrees * (M_PI / 180); }

static inline double degrees_of(double radians) { return radians / (M_PI / 180); }

static inline bool geo_is_on_map(geo_point point) {
    return fabs(point.longitude) <= LONGITUDE_LIMIT && fabs(point.latitude) <= LATITUDE_LIMIT;
}

/* The point must be on the map. */
geo_cell geo_cell_at(geo_point point, int bits);
geo_bounds geo_cell_bounds(geo_cell cell);

uint64_t geo_interleave(uint32_t column, uint32_t row);
double geo_score_of(geo_point point);

/* The middle of the score's cell. ZADD can store any score, and each gives some point on the map. */
geo_point geo_point_of(double score);

/* The standard geohash, whose latitudes reach to the poles. */
slice geo_format_hash(char text[static GEOHASH_TEXT_BYTES], geo_point point);

/* A point that distances are measured from. */
typedef struct geo_origin {
    geo_point point;
    double cosine; /* of its latitude */
} geo_origin;

static inline geo_origin geo_origin_at(geo_point point) { return (geo_origin){point, cos(radians_of(point.latitude))}; }

/* Along a great circle. */
double geo_distance_m(const geo_origin *from, geo_point to);

static inline double geo_meridian_distance_m(double latitude, double other_latitude) {
    return EARTH_RADIUS_M * fabs(radians_of(other_latitude) - radians_of(latitude));
}
