/* The area of a search, and the cells of the grid that cover it. */
#pragma once

#include "server/commands/geo/geohash.h"

typedef enum shape_kind { SHAPE_NONE, SHAPE_CIRCLE, SHAPE_BOX, SHAPE_POLYGON } shape_kind;

typedef struct geo_shape {
    shape_kind kind;
    geo_point center;
    double half_width, half_height; /* in units; both are a circle's radius */
    double unit_m;
    const geo_point *vertices;
    size_t vertex_count;
} geo_shape;

/* Borrows the vertices. Edges are straight in longitude and latitude, and do not cross the 180th meridian. */
geo_shape shape_of_polygon(const geo_point *vertices, size_t count);
geo_bounds polygon_bounds(const geo_shape *polygon);
bool polygon_contains(const geo_shape *polygon, geo_point point);

enum { COVER_LIMIT = 9 };

/* Gives the cells that Redis searches, in its order, and returns their number: the center's cell, and some neighbours.
 * They decide the order of unsorted results, and which members COUNT ANY finds. */
size_t shape_cover(const geo_shape *shape, geo_cell cells[static COVER_LIMIT]);
