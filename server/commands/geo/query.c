#include "server/commands/geo/query.h"

#include "server/commands/geo/text.h"

typedef enum center_source { NO_CENTER, CENTER_OF_MEMBER, CENTER_GIVEN } center_source;

typedef struct reader {
    geo_query *query;
    const call *call;
    query_form form;
    const entry *set;
    const slice *next, *end;
    center_source center;
} reader;

static bool fail(reader *reader, const char *text) { return geo_fail(&reader->query->problem, text); }

static bool may_store(const reader *reader) { return reader->call->known->row->flags & WRITES; }

/* Takes the next word if it is this option, and has so many words behind it. */
static inline bool take_option(reader *reader, const char *name, ptrdiff_t argument_count) {
    if (!slice_is(*reader->next, name) || reader->end - reader->next <= argument_count) return false;
    reader->next++;
    return true;
}

static bool read_point(reader *reader, geo_point *point) {
    reader->next += 2;
    return geo_parse_point(reader->next - 2, point, &reader->query->problem);
}

static bool read_given_center(reader *reader) {
    reader->center = CENTER_GIVEN;
    return read_point(reader, &reader->query->search.shape.center);
}

/* Any name will do if there is no such key, since the result is then empty. */
static bool read_center_member(reader *reader) {
    slice name = *reader->next++;
    reader->center = CENTER_OF_MEMBER;
    if (!reader->set) return true;
    member found;
    if (!collection_find(reader->set, name, &found)) return fail(reader, "could not decode requested zset member");
    reader->query->search.shape.center = geo_point_of(found.score);
    return true;
}

static bool read_size(reader *reader, shape_kind kind, double half_width, double half_height) {
    geo_shape *shape = &reader->query->search.shape;
    *shape = (geo_shape){kind, shape->center, half_width, half_height};
    return geo_parse_unit(*reader->next++, &shape->unit_m, &reader->query->problem);
}

static bool read_circle(reader *reader) {
    double radius;
    if (!parse_double(*reader->next++, &radius)) return fail(reader, "need numeric radius");
    if (radius < 0) return fail(reader, "radius cannot be negative");
    return read_size(reader, SHAPE_CIRCLE, radius, radius);
}

static bool read_box(reader *reader) {
    double width, height;
    if (!parse_double(*reader->next++, &width)) return fail(reader, "need numeric width");
    if (!parse_double(*reader->next++, &height)) return fail(reader, "need numeric height");
    if (width < 0 || height < 0) return fail(reader, "height or width cannot be negative");
    return read_size(reader, SHAPE_BOX, width / 2, height / 2);
}

static bool read_polygon(reader *reader) {
    int64_t count;
    if (!parse_integer(*reader->next++, &count) || count < INT32_MIN || count > INT32_MAX)
        return fail(reader, "invalid number of vertices");
    if (count < 3 || count > (reader->end - reader->next) / 2)
        return fail(reader, "GEOSEARCH BYPOLYGON must have at least 3 vertices");
    buffer *vertices = &reader->query->vertices;
    vertices->length = 0;
    for (int64_t i = 0; i < count; i++)
        if (!read_point(reader, BUFFER_PUSH(vertices, geo_point))) return false;
    reader->query->search.shape = shape_of_polygon(BUFFER_ITEMS(vertices, geo_point), (size_t)count);
    return true;
}

static bool read_count(reader *reader) {
    int64_t count;
    if (!parse_integer(*reader->next++, &count)) return fail(reader, "value is not an integer or out of range");
    reader->query->search.limit = (size_t)count;
    return count > 0 || fail(reader, "COUNT must be > 0");
}

static bool read_target(reader *reader, bool stores_distance) {
    reader->query->target = reader->next++;
    reader->query->stores_distance = stores_distance;
    return true;
}

/* An option may be repeated, but excludes its alternatives. A polygon has its own center. */
static bool read_search_option(reader *reader) {
    shape_kind kind = reader->query->search.shape.kind;
    if (kind != SHAPE_POLYGON) {
        if (reader->center != CENTER_GIVEN && take_option(reader, "frommember", 1)) return read_center_member(reader);
        if (reader->center != CENTER_OF_MEMBER && take_option(reader, "fromlonlat", 2))
            return read_given_center(reader);
        if (kind != SHAPE_BOX && take_option(reader, "byradius", 2)) return read_circle(reader);
        if (kind != SHAPE_CIRCLE && take_option(reader, "bybox", 3)) return read_box(reader);
    }
    bool may_be_polygon = reader->center == NO_CENTER && (kind == SHAPE_NONE || kind == SHAPE_POLYGON);
    if (may_be_polygon && take_option(reader, "bypolygon", 2)) return read_polygon(reader);
    if (!may_store(reader) || !take_option(reader, "storedist", 0)) return fail(reader, "syntax error");
    reader->query->stores_distance = true;
    return true;
}

static bool read_option(reader *reader) {
    geo_query *query = reader->query;
    if (take_option(reader, "withdist", 0))
        query->with_distance = true;
    else if (take_option(reader, "withhash", 0))
        query->with_hash = true;
    else if (take_option(reader, "withcoord", 0))
        query->with_point = true;
    else if (take_option(reader, "any", 0))
        query->search.takes_any = true;
    else if (take_option(reader, "asc", 0))
        query->search.order = NEAREST_FIRST;
    else if (take_option(reader, "desc", 0))
        query->search.order = FARTHEST_FIRST;
    else if (take_option(reader, "count", 1))
        return read_count(reader);
    else if (reader->form == IN_OPTIONS)
        return read_search_option(reader);
    else if (may_store(reader) && take_option(reader, "store", 1))
        return read_target(reader, false);
    else if (may_store(reader) && take_option(reader, "storedist", 1))
        return read_target(reader, true);
    else
        return fail(reader, "syntax error");
    return true;
}

static bool read_front(reader *reader) {
    const slice *args = reader->call->args;
    if (reader->form == AROUND_POINT) return read_given_center(reader) && read_circle(reader);
    if (reader->form == AROUND_MEMBER && reader->set) return read_center_member(reader) && read_circle(reader);
    if (reader->form == AROUND_MEMBER) {
        reader->next = args + OPTIONS_AFTER_MEMBER; /* Redis does not check the radius if there is no such key */
    } else if (may_store(reader)) {
        reader->query->target = &args[1];
        reader->next++;
    }
    return true;
}

static bool check_options(reader *reader) {
    geo_query *query = reader->query;
    shape_kind kind = query->search.shape.kind;
    if (query->target && (query->with_distance || query->with_hash || query->with_point)) {
        fail(reader, reader->form == IN_OPTIONS ? "GEOSEARCHSTORE" : "STORE option in GEORADIUS");
        return fail(reader, " is not compatible with WITHDIST, WITHHASH and WITHCOORD options");
    }
    bool lacks_center = reader->center == NO_CENTER && kind != SHAPE_POLYGON;
    if (reader->form == IN_OPTIONS && (lacks_center || kind == SHAPE_NONE)) {
        buffer_print(&query->problem, "exactly one of %s can be specified for %.*s",
                     lacks_center ? "FROMMEMBER or FROMLONLAT" : "BYRADIUS and BYBOX",
                     SLICE_QUOTE(reader->call->args[0]));
        return false;
    }
    if (query->search.takes_any && query->search.limit == SIZE_MAX)
        return fail(reader, "the ANY argument requires COUNT argument");
    return true;
}

bool geo_query_read(geo_query *query, const call *call, query_form form, const entry *set) {
    *query = (geo_query){.search.limit = SIZE_MAX};
    reader reader = {query, call, form, set, call->args + 2, call->args + call->count};
    if (!read_front(&reader)) return false;
    while (reader.next < reader.end)
        if (!read_option(&reader)) return false;

    geo_search *search = &query->search;
    if (search->limit != SIZE_MAX && search->order == AS_FOUND && !search->takes_any) search->order = NEAREST_FIRST;
    search->needs_distance = search->order != AS_FOUND || query->with_distance || query->stores_distance;
    return check_options(&reader);
}

void geo_query_free(geo_query *query) {
    buffer_free(&query->vertices);
    buffer_free(&query->problem);
}
