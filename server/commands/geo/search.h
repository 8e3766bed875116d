/* Finds the members of a sorted set that lie within a shape.
 *
 * The cells that cover a shape hold several times as many members as the shape does. So each cell is first cut down to
 * a rectangle of the grid that surely holds the shape, against which a score is tested without being decoded.
 * Trigonometry is left for the members near the shape's edge, and those whose distance is needed. */
#pragma once

#include "server/commands/geo/hits.h"
#include "server/commands/geo/shape.h"
#include "server/store/entry.h"

typedef struct geo_search {
    geo_shape shape;
    hit_order order;
    size_t limit;        /* SIZE_MAX for none */
    bool takes_any;      /* it ends at the limit, instead of looking for better members; needed with AS_FOUND */
    bool needs_distance; /* else a hit's distance may be 0; needed with an order */
} geo_search;

/* Returns the hits in their order. The caller frees them. `set` may be NULL. */
geo_hits geo_search_run(const geo_search *search, const entry *set);
