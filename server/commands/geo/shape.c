#include "server/commands/geo/shape.h"

#define HALF_EQUATOR_M 20037726.37

/* The center is in the direction of the sum of the vertices, taken as vectors from the Earth's center. */
geo_shape shape_of_polygon(const geo_point *vertices, size_t count) {
    double x = 0, y = 0, z = 0;
    for (const geo_point *each = vertices; each < vertices + count; each++) {
        double longitude = radians_of(each->longitude), latitude = radians_of(each->latitude);
        x += cos(latitude) * cos(longitude);
        y += cos(latitude) * sin(longitude);
        z += sin(latitude);
    }
    geo_point center = {degrees_of(atan2(y, x)), degrees_of(atan2(z, sqrt(x * x + y * y)))};
    return (geo_shape){SHAPE_POLYGON, center, .unit_m = 1, .vertices = vertices, .vertex_count = count};
}

geo_bounds polygon_bounds(const geo_shape *polygon) {
    geo_bounds bounds = {INFINITY, -INFINITY, INFINITY, -INFINITY};
    for (const geo_point *each = polygon->vertices; each < polygon->vertices + polygon->vertex_count; each++)
        bounds = (geo_bounds){MIN(bounds.west, each->longitude), MAX(bounds.east, each->longitude),
                              MIN(bounds.south, each->latitude), MAX(bounds.north, each->latitude)};
    return bounds;
}

/* Counts the edges that lie east of the point, at its latitude. */
bool polygon_contains(const geo_shape *polygon, geo_point point) {
    const geo_point *end = polygon->vertices + polygon->vertex_count;
    bool is_inside = false;
    for (const geo_point *from = polygon->vertices, *to = end - 1; from < end; to = from++) {
        if ((from->latitude > point.latitude) == (to->latitude > point.latitude)) continue;
        double east =
            (to->longitude - from->longitude) * (point.latitude - from->latitude) / (to->latitude - from->latitude);
        is_inside ^= point.longitude < east + from->longitude;
    }
    return is_inside;
}

/* Redis's estimate. It takes the width at the edge that is nearer to a pole. */
static geo_bounds estimated_bounds(const geo_shape *shape) {
    if (shape->kind == SHAPE_POLYGON) return polygon_bounds(shape);
    geo_point center = shape->center;
    double height = degrees_of(shape->unit_m * shape->half_height / EARTH_RADIUS_M);
    double edge = center.latitude < 0 ? center.latitude - height : center.latitude + height;
    double width = degrees_of(shape->unit_m * shape->half_width / EARTH_RADIUS_M / cos(radians_of(edge)));
    return (geo_bounds){center.longitude - width, center.longitude + width, center.latitude - height,
                        center.latitude + height};
}

/* From the center to the farthest corner. */
static double outer_radius_m(const geo_shape *shape, geo_bounds bounds) {
    if (shape->kind == SHAPE_CIRCLE) return shape->half_width * shape->unit_m;
    if (shape->kind == SHAPE_BOX)
        return sqrt(shape->half_width * shape->half_width + shape->half_height * shape->half_height) * shape->unit_m;
    geo_origin center = geo_origin_at(shape->center);
    double radius_m = 0;
    for (int corner = 0; corner < 4; corner++) {
        geo_point point = {corner & 1 ? bounds.east : bounds.west, corner & 2 ? bounds.north : bounds.south};
        radius_m = fmax(radius_m, geo_distance_m(&center, point));
    }
    return radius_m;
}

/* The grid whose cells are two to four radii wide at the equator. Cells narrow towards the poles. */
static int grid_bits_for(double radius_m, double latitude) {
    int bits = -1 - (fabs(latitude) > 66) - (fabs(latitude) > 80);
    for (; radius_m < HALF_EQUATOR_M && bits < GRID_BITS; bits++) radius_m *= 2;
    return MAX(bits, 1);
}

/* The grid wraps around, also at the poles. */
static geo_cell neighbour(geo_cell cell, int east, int north) {
    uint32_t last = (1U << cell.bits) - 1;
    if (east) cell.column = (cell.column + (uint32_t)east) & last;
    if (north) cell.row = (cell.row + (uint32_t)north) & last;
    return cell;
}

static bool neighbours_fall_short(geo_cell middle, geo_bounds wanted) {
    geo_bounds north_east = geo_cell_bounds(neighbour(middle, 1, 1));
    geo_bounds south_west = geo_cell_bounds(neighbour(middle, -1, -1));
    return north_east.north < wanted.north || north_east.east < wanted.east || south_west.south > wanted.south ||
           south_west.west > wanted.west;
}

/* Only a polygon's center can be nearer to a pole than the map reaches. */
static geo_cell middle_cell(const geo_shape *shape, geo_bounds wanted) {
    if (!geo_is_on_map(shape->center)) return (geo_cell){.bits = 1};
    int bits = grid_bits_for(outer_radius_m(shape, wanted), shape->center.latitude);
    geo_cell middle = geo_cell_at(shape->center, bits);
    return bits > 1 && neighbours_fall_short(middle, wanted) ? geo_cell_at(shape->center, bits - 1) : middle;
}

size_t shape_cover(const geo_shape *shape, geo_cell cells[static COVER_LIMIT]) {
    static const struct step {
        int east, north;
    } steps[COVER_LIMIT] = {{0, 0}, {0, 1}, {0, -1}, {1, 0}, {-1, 0}, {1, 1}, {-1, 1}, {1, -1}, {-1, -1}};

    geo_bounds wanted = estimated_bounds(shape);
    geo_cell middle = middle_cell(shape, wanted);
    geo_bounds covered = geo_cell_bounds(middle);
    size_t count = 0;
    for (const struct step *step = steps; step < steps + COVER_LIMIT; step++) {
        /* In a grid of two by two, the neighbours on either side are one cell. */
        bool is_needless = middle.bits == 1 ? step->east < 0 || step->north < 0
                                            : (step->north > 0 && covered.north > wanted.north) ||
                                                  (step->north < 0 && covered.south < wanted.south) ||
                                                  (step->east > 0 && covered.east > wanted.east) ||
                                                  (step->east < 0 && covered.west < wanted.west);
        if (!is_needless) cells[count++] = neighbour(middle, step->east, step->north);
    }
    return count;
}
