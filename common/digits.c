/* Grisu2: converts a double to decimal digits with 64-bit integer arithmetic. */
#include "common/digits.h"

#include <math.h>

/* 10^-348, 10^-340 and so on to 10^340, each rounded to its leading 64 bits. */
enum { FIRST_POWER = -348, POWER_STEP = 8 };
static const uint64_t powers_of_ten[] = {
    0xfa8fd5a0081c0288, 0xbaaee17fa23ebf76, 0x8b16fb203055ac76, 0xcf42894a5dce35ea, 0x9a6bb0aa55653b2d,
    0xe61acf033d1a45df, 0xab70fe17c79ac6ca, 0xff77b1fcbebcdc4f, 0xbe5691ef416bd60c, 0x8dd01fad907ffc3c,
    0xd3515c2831559a83, 0x9d71ac8fada6c9b5, 0xea9c227723ee8bcb, 0xaecc49914078536d, 0x823c12795db6ce57,
    0xc21094364dfb5637, 0x9096ea6f3848984f, 0xd77485cb25823ac7, 0xa086cfcd97bf97f4, 0xef340a98172aace5,
    0xb23867fb2a35b28e, 0x84c8d4dfd2c63f3b, 0xc5dd44271ad3cdba, 0x936b9fcebb25c996, 0xdbac6c247d62a584,
    0xa3ab66580d5fdaf6, 0xf3e2f893dec3f126, 0xb5b5ada8aaff80b8, 0x87625f056c7c4a8b, 0xc9bcff6034c13053,
    0x964e858c91ba2655, 0xdff9772470297ebd, 0xa6dfbd9fb8e5b88f, 0xf8a95fcf88747d94, 0xb94470938fa89bcf,
    0x8a08f0f8bf0f156b, 0xcdb02555653131b6, 0x993fe2c6d07b7fac, 0xe45c10c42a2b3b06, 0xaa242499697392d3,
    0xfd87b5f28300ca0e, 0xbce5086492111aeb, 0x8cbccc096f5088cc, 0xd1b71758e219652c, 0x9c40000000000000,
    0xe8d4a51000000000, 0xad78ebc5ac620000, 0x813f3978f8940984, 0xc097ce7bc90715b3, 0x8f7e32ce7bea5c70,
    0xd5d238a4abe98068, 0x9f4f2726179a2245, 0xed63a231d4c4fb27, 0xb0de65388cc8ada8, 0x83c7088e1aab65db,
    0xc45d1df942711d9a, 0x924d692ca61be758, 0xda01ee641a708dea, 0xa26da3999aef774a, 0xf209787bb47d6b85,
    0xb454e4a179dd1877, 0x865b86925b9bc5c2, 0xc83553c5c8965d3d, 0x952ab45cfa97a0b3, 0xde469fbd99a05fe3,
    0xa59bc234db398c25, 0xf6c69a72a3989f5c, 0xb7dcbf5354e9bece, 0x88fcf317f22241e2, 0xcc20ce9bd35c78a5,
    0x98165af37b2153df, 0xe2a0b5dc971f303a, 0xa8d9d1535ce3b396, 0xfb9b7cd9a4a7443c, 0xbb764c4ca7a44410,
    0x8bab8eefb6409c1a, 0xd01fef10a657842c, 0x9b10a4e5e9913129, 0xe7109bfba19c0c9d, 0xac2820d9623bf429,
    0x80444b5e7aa7cf85, 0xbf21e44003acdd2d, 0x8e679c2f5e44ff8f, 0xd433179d9c8cb841, 0x9e19db92b4e31ba9,
    0xeb96bf6ebadf77d9, 0xaf87023b9bf0ee6b,
};

/* The power of two that goes with those bits. The fraction is log2(10). */
static int binary_exponent_of(int power) { return ((power * 1741647) >> 19) - 63; }

__extension__ typedef unsigned __int128 wide;

static uint64_t high_product(uint64_t a, uint64_t b) { return (uint64_t)(((wide)a * b + (UINT64_C(1) << 63)) >> 64); }

/* The numbers that read back as one double, divided by 10^`exponent`, in fixed point. */
typedef struct interval {
    uint64_t top;
    uint64_t width, to_value; /* from the top down to the bottom, and down to the double itself */
    int fraction_bits;        /* 32 to 60 */
    int exponent;
} interval;

static interval interval_around(double value) {
    uint64_t bits, leading_one = UINT64_C(1) << 52;
    memcpy(&bits, &value, sizeof bits);
    int biased = (int)(bits >> 52);
    uint64_t significand = (bits & (leading_one - 1)) | (biased ? leading_one : 0);

    /* The ends lie half way to the neighbours. Below a power of two, the neighbour is twice as near. */
    int shift = __builtin_clzll(significand), binary_exponent = MAX(biased, 1) - 1075 - shift;
    uint64_t middle = significand << shift, half_step = UINT64_C(1) << (shift - 1);
    uint64_t top = middle + half_step, bottom = middle - (significand == leading_one ? half_step / 2 : half_step);

    int index = ((int)(-(binary_exponent + 87) * (M_LN2 / M_LN10)) - FIRST_POWER) / POWER_STEP;
    while (binary_exponent + binary_exponent_of(FIRST_POWER + index * POWER_STEP) + 64 < -60) index++;
    int power = FIRST_POWER + index * POWER_STEP;

    /* Each end moves in by what the rounding may have cost. */
    uint64_t scale = powers_of_ten[index];
    top = high_product(top, scale) - 1;
    bottom = high_product(bottom, scale) + 1;
    return (interval){top, top - bottom, top - high_product(middle, scale),
                      -(binary_exponent + binary_exponent_of(power) + 64), -power};
}

/* Rounds towards the double: lowers the last digit while that brings the number nearer. `found` is `below` under the
 * interval's top, and its last digit is worth `unit`. */
static decimal nearest(decimal found, const interval *range, uint64_t below, uint64_t unit) {
    for (; below < range->to_value && range->width - below >= unit; below += unit, found.digits--)
        if (below + unit >= range->to_value && range->to_value - below <= below + unit - range->to_value) break;
    return found;
}

/* Takes the digits of the interval's top, from the left, until they make a number that lies inside it. */
static decimal grisu(double value) {
    interval range = interval_around(value);
    uint64_t one = UINT64_C(1) << range.fraction_bits, below = range.top % one;
    decimal found = {range.top >> range.fraction_bits, range.exponent};

    if (below <= range.width) {
        uint64_t unit = one;
        for (; found.digits >= 10 && below + found.digits % 10 * unit <= range.width; unit *= 10) {
            below += found.digits % 10 * unit;
            found = (decimal){found.digits / 10, found.exponent + 1};
        }
        return nearest(found, &range, below, unit);
    }
    /* A number that is inside stays so with more digits. So several can be taken at once, if it is still outside. */
    static const uint64_t scales[] = {100000000, 10000, 100, 10};
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(scales); i++) {
        wide scaled = (wide)below * scales[i];
        if (((uint64_t)scaled & (one - 1)) < (wide)range.width * scales[i]) continue;
        below = (uint64_t)scaled & (one - 1);
        range.width *= scales[i];
        range.to_value *= scales[i];
        found =
            (decimal){found.digits * scales[i] + (uint64_t)(scaled >> range.fraction_bits), found.exponent - (8 >> i)};
    }
    do {
        below *= 10;
        range.width *= 10;
        range.to_value *= 10;
        found = (decimal){found.digits * 10 + (below >> range.fraction_bits), found.exponent - 1};
        below &= one - 1;
    } while (below >= range.width);

    /* What `nearest` would do, without its loop, since the unit is a power of two. */
    if (below < range.to_value)
        found.digits -= MIN(range.to_value - below + one / 2 - 1, range.width - below) >> range.fraction_bits;
    return found;
}

/* A number with three decimals or fewer is never so near the end of its interval that Grisu2 would miss it. */
decimal decimal_of(double value) {
    int64_t thousandths = value < 1e11 ? (int64_t)(value * 1000 + 0.5) : 0;
    if ((double)thousandths / 1000 != value) return grisu(value);
    decimal found = {(uint64_t)thousandths, -3};
    while (found.digits % 10 == 0) found = (decimal){found.digits / 10, found.exponent + 1};
    return found;
}
