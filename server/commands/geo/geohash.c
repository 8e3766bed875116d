#include "server/commands/geo/geohash.h"

static uint32_t index_of(double degrees, double limit, int bits) {
    return (uint32_t)((degrees + limit) / (2 * limit) * (double)(1U << bits));
}

/* Where a column or row begins. Multiplying by the inverse of a power of two is as exact as dividing. */
static double edge_of(uint32_t index, double limit, int bits) {
    return (double)((int64_t)index << (GRID_BITS - bits)) * (1.0 / (1 << GRID_BITS)) * (2 * limit) - limit;
}

geo_cell geo_cell_at(geo_point point, int bits) {
    return (geo_cell){index_of(point.longitude, LONGITUDE_LIMIT, bits), index_of(point.latitude, LATITUDE_LIMIT, bits),
                      bits};
}

geo_bounds geo_cell_bounds(geo_cell cell) {
    return (geo_bounds){edge_of(cell.column, LONGITUDE_LIMIT, cell.bits),
                        edge_of(cell.column + 1, LONGITUDE_LIMIT, cell.bits),
                        edge_of(cell.row, LATITUDE_LIMIT, cell.bits), edge_of(cell.row + 1, LATITUDE_LIMIT, cell.bits)};
}

/* Moves bit n to bit 2n. */
static uint64_t spread(uint64_t bits) {
    bits = (bits | bits << 16) & 0x0000ffff0000ffff;
    bits = (bits | bits << 8) & 0x00ff00ff00ff00ff;
    bits = (bits | bits << 4) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits << 2) & 0x3333333333333333;
    return (bits | bits << 1) & ROW_MASK;
}

/* Moves bit 2n to bit n. */
static uint32_t gather(uint64_t bits) {
    bits &= ROW_MASK;
    bits = (bits | bits >> 1) & 0x3333333333333333;
    bits = (bits | bits >> 2) & 0x0f0f0f0f0f0f0f0f;
    bits = (bits | bits >> 4) & 0x00ff00ff00ff00ff;
    bits = (bits | bits >> 8) & 0x0000ffff0000ffff;
    return (uint32_t)(bits | bits >> 16);
}

uint64_t geo_interleave(uint32_t column, uint32_t row) { return spread(column) << 1 | spread(row); }

double geo_score_of(geo_point point) {
    geo_cell cell = geo_cell_at(point, GRID_BITS);
    return (double)geo_interleave(cell.column, cell.row);
}

/* C leaves the conversion of a score that is out of range undefined. These are its results in Redis on x86. */
static uint64_t bits_of(double score) {
    if (fabs(score) < 0x1p63) return (uint64_t)(int64_t)score;
    return score < 0 ? UINT64_C(1) << 63 : score < 0x1p64 ? (uint64_t)score : 0;
}

static double middle_of(double low, double high, double limit) { return MAX(MIN((low + high) / 2, limit), -limit); }

geo_point geo_point_of(double score) {
    uint64_t bits = bits_of(score);
    geo_bounds cell = geo_cell_bounds((geo_cell){gather(bits >> 1), gather(bits), GRID_BITS});
    return (geo_point){middle_of(cell.west, cell.east, LONGITUDE_LIMIT),
                       middle_of(cell.south, cell.north, LATITUDE_LIMIT)};
}

/* Each letter has five bits. There are too few for the last, which Redis makes 0. */
slice geo_format_hash(char text[static GEOHASH_TEXT_BYTES], geo_point point) {
    uint64_t bits =
        geo_interleave(index_of(point.longitude, LONGITUDE_LIMIT, GRID_BITS), index_of(point.latitude, 90, GRID_BITS));
    for (int i = 0; i < GEOHASH_TEXT_BYTES - 1; i++)
        text[i] = "0123456789bcdefghjkmnpqrstuvwxyz"[bits >> (2 * GRID_BITS - 5 * (i + 1)) & 31];
    text[GEOHASH_TEXT_BYTES - 1] = '0';
    return (slice){text, GEOHASH_TEXT_BYTES};
}

/* The haversine formula. Between opposite points, rounding can take the haversine just past 1. */
double geo_distance_m(const geo_origin *from, geo_point to) {
    double across = sin((radians_of(to.longitude) - radians_of(from->point.longitude)) / 2);
    if (across == 0) return geo_meridian_distance_m(from->point.latitude, to.latitude);
    double along = sin((radians_of(to.latitude) - radians_of(from->point.latitude)) / 2);
    double haversine = along * along + from->cosine * cos(radians_of(to.latitude)) * across * across;
    return 2 * EARTH_RADIUS_M * asin(sqrt(MIN(haversine, 1)));
}
