#include "server/commands/geo/search.h"

#include "server/store/types/collection.h"

#define GRID_SIZE (INT64_C(1) << GRID_BITS)

/* Far more than rounding can add to a distance, both as a share of it and in metres. */
#define MARGIN 1e-6

/* Seeking a score costs about as much as stepping over this many members. */
enum { MISSES_BEFORE_SEEKING = 12 };

/* Columns and rows of the finest grid, ends included. Columns that lie off the map stand for those on its other side.
 */
typedef struct rectangle {
    int64_t west, east, south, north;
} rectangle;

typedef struct scan {
    const geo_search *search;
    const entry *set;
    geo_hits hits;
    geo_origin center;
    double half_width_m, half_height_m;
    rectangle reach;      /* holds every member that is still wanted */
    double widest_cosine; /* of the latitudes that the shape reaches */
} scan;

/* Rectangles. */

static int64_t index_near(double degrees, double limit) { return (int64_t)((degrees / limit + 1) / 2 * GRID_SIZE); }

static rectangle rectangle_around(geo_bounds bounds) {
    return (rectangle){index_near(bounds.west, LONGITUDE_LIMIT) - 1, index_near(bounds.east, LONGITUDE_LIMIT) + 1,
                       index_near(bounds.south, LATITUDE_LIMIT) - 1, index_near(bounds.north, LATITUDE_LIMIT) + 1};
}

static rectangle overlap(rectangle one, rectangle other) {
    return (rectangle){MAX(one.west, other.west), MIN(one.east, other.east), MAX(one.south, other.south),
                       MIN(one.north, other.north)};
}

static double degrees_spanning(double length_m) {
    return MIN(degrees_of(length_m / EARTH_RADIUS_M * (1 + MARGIN)), 180);
}

/* Holds a circle or a box. By the haversine formula, the sine of half a difference in longitude is at most `sine`; and
 * an angle is at most its tangent. */
static rectangle reach_of(geo_point center, double half_width_m, double half_height_m) {
    double height = degrees_spanning(half_height_m), edge = MIN(fabs(center.latitude) + height, LATITUDE_LIMIT);
    double sine = radians_of(degrees_spanning(half_width_m)) / 2 / cos(radians_of(edge));
    double width = sine < M_SQRT1_2 ? degrees_of(2 * sine / sqrt(1 - sine * sine)) : 180;
    return rectangle_around((geo_bounds){center.longitude - width, center.longitude + width, center.latitude - height,
                                         center.latitude + height});
}

/* A rectangle within the cell that holds all of it that is in reach. It is empty if west > east or south > north. */
static rectangle part_in_reach(geo_cell cell, rectangle reach) {
    int64_t size = GRID_SIZE >> cell.bits, west = cell.column * size, south = cell.row * size;
    rectangle whole = {west, west + size - 1, south, south + size - 1};
    if (west == GRID_SIZE || south == GRID_SIZE) return whole; /* its scores all stand for points on the map's edge */

    rectangle part = overlap(whole, reach);
    bool is_empty = part.west > part.east;
    if (reach.west + GRID_SIZE <= whole.east) {
        part.east = whole.east;
        if (is_empty) part.west = MAX(whole.west, reach.west + GRID_SIZE);
    } else if (reach.east - GRID_SIZE >= whole.west) {
        part.west = whole.west;
        if (is_empty) part.east = MIN(whole.east, reach.east - GRID_SIZE);
    }
    return part;
}

/* A rectangle as the scores of its south-western and north-eastern corners, which are its least and its greatest. */
typedef struct corners {
    uint64_t low, high;
} corners;

/* 0 if the score's column, or row, lies between the corners'. Else the bits in which it differs from the nearer one. */
static uint64_t excess(uint64_t score, corners corners, uint64_t mask) {
    uint64_t own = score & mask, low = corners.low & mask, high = corners.high & mask;
    return own < low ? own ^ low : own > high ? own ^ high : 0;
}

static uint64_t excess_of_both(uint64_t score, corners corners) {
    return excess(score, corners, COLUMN_MASK) | excess(score, corners, ROW_MASK);
}

/* The next score that lies in the rectangle. One that is outside stays so as long as only the bits below its highest
 * excess change. */
static uint64_t next_within(uint64_t score, corners corners) {
    for (uint64_t bits; score <= corners.high && (bits = excess_of_both(score, corners));)
        score = (score | UINT64_MAX >> __builtin_clzll(bits) >> 1) + 1;
    return score;
}

/* Testing a member. */

/* Whether a path that is straight on the map, and so no shorter than the great circle, is within the length. */
static bool is_surely_within(const scan *scan, double longitudes, double latitudes, double length_m) {
    double across = longitudes * scan->widest_cosine;
    double most = degrees_of((length_m * (1 - MARGIN) - MARGIN) / EARTH_RADIUS_M);
    return most > 0 && across * across + latitudes * latitudes <= most * most;
}

/* A box's width is measured at the latitude of each member. */
static bool box_contains(const scan *scan, geo_point point) {
    geo_point center = scan->center.point;
    if (geo_meridian_distance_m(point.latitude, center.latitude) > scan->half_height_m) return false;
    if (is_surely_within(scan, point.longitude - center.longitude, 0, scan->half_width_m)) return true;
    geo_origin origin = geo_origin_at(point);
    return geo_distance_m(&origin, (geo_point){center.longitude, point.latitude}) <= scan->half_width_m;
}

static void consider(scan *scan, const member *member) {
    const geo_shape *shape = &scan->search->shape;
    geo_point point = geo_point_of(member->score);
    if (shape->kind == SHAPE_BOX && !box_contains(scan, point)) return;
    if (shape->kind == SHAPE_POLYGON && !polygon_contains(shape, point)) return;

    bool is_circle = shape->kind == SHAPE_CIRCLE;
    bool measures = scan->search->needs_distance ||
                    (is_circle && !is_surely_within(scan, point.longitude - shape->center.longitude,
                                                    point.latitude - shape->center.latitude, scan->half_width_m));
    double distance_m = measures ? geo_distance_m(&scan->center, point) : 0;
    if (!is_circle || distance_m <= scan->half_width_m) hits_add(&scan->hits, member->name, member->score, distance_m);
}

/* Going through the members. */

static bool has_enough(const scan *scan) { return scan->search->takes_any && hits_are_full(&scan->hits); }

static void seek(walker *walker, const entry *set, uint64_t score) {
    walker_start_at_bound(walker, set, &(bound){.has_score = true, .score = (double)score});
}

static void scan_rectangle(scan *scan, rectangle area) {
    if (area.west > area.east || area.south > area.north) return;
    corners corners = {geo_interleave((uint32_t)area.west, (uint32_t)area.south),
                       geo_interleave((uint32_t)area.east, (uint32_t)area.north)};
    double end = (double)(corners.high + 1);
    walker walker;
    seek(&walker, scan->set, corners.low);
    int misses = 0;
    for (member each; !has_enough(scan) && walker_next(&walker, &each) && each.score < end;) {
        uint64_t score = (uint64_t)(int64_t)each.score;
        if (!excess_of_both(score, corners)) {
            misses = 0;
            consider(scan, &each);
        } else if (++misses == MISSES_BEFORE_SEEKING) {
            misses = 0;
            seek(&walker, scan->set, next_within(score, corners));
        }
    }
}

/* Once there are as many members as were asked for, only those nearer than the worst can matter. */
static void narrow_reach(scan *scan) {
    bool is_polygon = scan->search->shape.kind == SHAPE_POLYGON; /* whose center may be off the map, or outside it */
    if (is_polygon || scan->hits.order != NEAREST_FIRST || !hits_are_full(&scan->hits)) return;
    double worst_m = hits_at(&scan->hits, 0)->distance_m;
    scan->reach = overlap(scan->reach, reach_of(scan->center.point, worst_m, worst_m));
}

geo_hits geo_search_run(const geo_search *search, const entry *set) {
    const geo_shape *shape = &search->shape;
    scan scan = {search, set, {search->order, search->limit}};
    if (!set) return scan.hits;
    scan.center = geo_origin_at(shape->center);
    scan.half_width_m = shape->half_width * shape->unit_m;
    scan.half_height_m = shape->half_height * shape->unit_m;
    scan.reach = shape->kind == SHAPE_POLYGON ? rectangle_around(polygon_bounds(shape))
                                              : reach_of(shape->center, scan.half_width_m, scan.half_height_m);
    scan.widest_cosine = cos(radians_of(MAX(fabs(shape->center.latitude) - degrees_spanning(scan.half_height_m), 0)));

    geo_cell cells[COVER_LIMIT];
    for (size_t i = 0, count = shape_cover(shape, cells); i < count && !has_enough(&scan); i++) {
        narrow_reach(&scan);
        scan_rectangle(&scan, part_in_reach(cells[i], scan.reach));
    }
    hits_sort(&scan.hits);
    return scan.hits;
}
