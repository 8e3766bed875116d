#include "tests/unit/server/config/sample.h"

static const struct {
    char *text;
    int64_t bytes; /* -1 if the text is refused */
} sizes[] = {
    {"0", 0},
    {"007b", 7},
    {"2k", 2000},
    {"2KB", 2048},
    {"3m", 3000000},
    {"3Mb", 3145728},
    {"5g", 5000000000},
    {"5gb", 5368709120},
    {"9223372036854775807", INT64_MAX},
    {"8589934592gb", -1},
    {"1.5gb", -1},
    {"-1", -1},
    {"mb", -1},
    {"1 mb", -1},
    {"1tb", -1},
    {"", -1},
};

START_TEST(sizes_take_decimal_and_binary_units) {
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        sample_start();
        const char *problem = set("maxmemory", sizes[i].text);
        if (sizes[i].bytes < 0)
            assert_contains(problem, "argument must be a memory value");
        else
            ck_assert_str_eq(problem, "");
        ck_assert_int_eq(sample.maxmemory_bytes, MAX(sizes[i].bytes, 0));
        sample_stop();
    }
}
END_TEST

START_TEST(one_bad_pair_changes_nothing) {
    sample_start();
    ck_assert_str_eq(set("masterauth", "new", "hz", "20", "maxmemory", "x"),
                     "CONFIG SET failed (possibly related to argument 'maxmemory') - argument must be a memory value");
    assert_contains(set("hz", "20", "cluster-enabled", "yes"), "only 'cluster-enabled no' is accepted");
    assert_contains(set("hz", "20", "dir", "/"), "'dir') - can't set immutable config");
    assert_contains(set("hz", "20", "TICKS", "30"), "'TICKS') - duplicate parameter");
    assert_contains(set("hz", "20", "binf", "x"), "CONFIG SET - 'binf'; did you mean 'bind'?");
    ck_assert_int_eq(sample.hz, 10);
    ck_assert_str_eq(sample.password.data, "");
    ck_assert_str_eq(get("cluster-enabled"), "cluster-enabled=no;");
    sample_stop();
}
END_TEST

static bool apply_if_slow(void *applied_hz, buffer *problem) {
    *(int64_t *)applied_hz = sample.hz;
    if (sample.hz > 100) buffer_print(problem, "too fast");
    return sample.hz <= 100;
}

START_TEST(a_change_that_cannot_be_applied_is_undone_for_every_listener) {
    sample_start();
    int64_t first_hz = 0, second_hz = 0;
    config_on_change(registry, apply_if_slow, &first_hz);
    config_on_change(registry, apply_if_slow, &second_hz);
    ck_assert_str_eq(set("hz", "50"), "");
    ck_assert_str_eq(set("hz", "200"), "CONFIG SET failed (possibly related to argument 'hz') - too fast");
    ck_assert(sample.hz == 50 && first_hz == 50 && second_hz == 50);
    sample_stop();
}
END_TEST

START_TEST(every_spelling_names_the_same_value) {
    sample_start();
    ck_assert_str_eq(set("slave-serve-stale-data", "NO", "hash-max-ziplist-value", "1kb"), "");
    ck_assert_str_eq(get("*-STALE-*"), "replica-serve-stale-data=no;slave-serve-stale-data=no;");
    ck_assert_str_eq(get("Hash-Max-Listpack-Value"), "Hash-Max-Listpack-Value=1024;");
    ck_assert_str_eq(get("slave-read-only"), "slave-read-only=yes;");
    ck_assert_str_eq(get("loadmodule"), "");
    sample_stop();
}
END_TEST

START_TEST(an_option_takes_the_place_of_a_foreign_directive) {
    sample_start();
    static const option table[] = {{"import-mode", OPTION_BOOLEAN, .initial = "no"}, {0}};
    static bool is_on;
    config_register(registry, table, &is_on);
    ck_assert_str_eq(set("import-mode", "yes"), "");
    ck_assert(is_on);
    ck_assert_str_eq(get("import-mod?"), "import-mode=yes;");
    sample_stop();
}
END_TEST

START_TEST(help_lists_options_and_the_reference_adds_foreign_directives) {
    sample_start();
    buffer help = {0}, reference = {0};
    config_print_help(registry, &help);
    config_print_reference(registry, &reference);
    assert_contains(buffer_text(&help), "  --hz 1..500 (default: 10)\n      Pace.\n");
    ck_assert_ptr_null(strstr(help.data, "cluster-enabled"));
    assert_contains(buffer_text(&reference), "| `dir` | VALUE | `.` | Directory. At start only. |\n");
    assert_contains(reference.data, "| `cluster-enabled` | `no` | Lapse has no cluster mode |\n");
    assert_contains(reference.data, "`dynamic-hz`");
    buffer_free(&help);
    buffer_free(&reference);
    sample_stop();
}
END_TEST

SUITE("server/config/runtime", sizes_take_decimal_and_binary_units, one_bad_pair_changes_nothing,
      a_change_that_cannot_be_applied_is_undone_for_every_listener, every_spelling_names_the_same_value,
      an_option_takes_the_place_of_a_foreign_directive, help_lists_options_and_the_reference_adds_foreign_directives)
