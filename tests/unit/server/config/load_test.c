#include <sys/stat.h>

#include "tests/unit/server/config/sample.h"

static const char *const same_files[] = {
    "# note\nhz 20\nmasterauth \"a b\"\nmaxmemory-policy volatile-lru\n",
    "# note\r\nhz 20\r\nmasterauth \"a b\"\r\nmaxmemory-policy volatile-lru\r\n",
    "# note\rhz 20\rmasterauth \"a b\"\rmaxmemory-policy volatile-lru",
    "\xef\xbb\xbfhz 20\n\xef\xbb\xbf# it's joined\nmasterauth 'a b'\nmaxmemory-policy volatile-lru",
    "\t HZ\t20 \n\n  # note\nPrimaryAuth \"a\\x20b\"\n\"MaxMemory-Policy\" VOLATILE-LRU\n",
    "hz 5\nticks 20\nmasterauth old\nmasterauth \"a b\"\nmaxmemory-policy volatile-lru\n",
};

START_TEST(a_file_means_the_same_however_it_was_typed) {
    for (size_t i = 0; i < COUNT_OF(same_files); i++) {
        sample_start();
        ck_assert_str_eq(load_text(same_files[i]), "");
        ck_assert_int_eq(sample.hz, 20);
        ck_assert_str_eq(sample.password.data, "a b");
        ck_assert_int_eq(sample.policy, 2);
        sample_stop();
    }
}
END_TEST

static const struct {
    const char *text, *problem;
} bad_files[] = {
    {"\r\n# note\r\nmaxmemroy 1", "main.conf:3: unknown directive 'maxmemroy'; did you mean 'maxmemory'?"},
    {"inclde other.conf", "main.conf:1: unknown directive 'inclde'; did you mean 'include'?"},
    {"xylophone 1", "main.conf:1: unknown directive 'xylophone'"},
    {"maxmemory-policy valatile-lru",
     "main.conf:1: cannot set 'maxmemory-policy' to 'valatile-lru': argument(s) must be one of the following: "
     "noeviction, allkeys-lru, volatile-lru; did you mean 'volatile-lru'?"},
    {"hz 501", "main.conf:1: cannot set 'hz' to '501': argument must be between 1 and 500 inclusive"},
    {"hz \"1\\n\"", "main.conf:1: cannot set 'hz' to '1\\x0a': argument couldn't be parsed into an integer"},
    {"dir \"a\\x00b\"", "main.conf:1: cannot set 'dir' to 'a\\x00b': argument must not contain a NUL byte"},
    {"activerehashing maybe", "main.conf:1: cannot set 'activerehashing' to 'maybe': argument must be 'yes' or 'no'"},
    {"bind", "main.conf:1: 'bind' needs a value"},
    {"bind ::1 # local", "main.conf:1: a comment after 'bind' needs a line of its own"},
    {"masterauth open sesame", "main.conf:1: 'masterauth' takes one value, but has 2"},
    {"masterauth \"sesame", "main.conf:1: a quote is left open, or is closed in the middle of a word"},
    {"masterauth=sesame",
     "main.conf:1: unknown directive 'masterauth='; put only a space between 'masterauth' and its value"},
    {"user", "main.conf:1: 'user' needs a name"},
    {"loadmodule a.so",
     "main.conf:1: cannot honour 'loadmodule': Lapse has no modules; remove the line if no client uses "
     "the module's commands"},
    {"rename-command keys", "main.conf:1: 'rename-command' takes a command and its new name, or \"\" to disable it"},
    {"include absent.conf", "main.conf:1: cannot read 'absent.conf': No such file or directory"},
    {"include .", "main.conf:1: cannot read '.': Is a directory"},
    {"include main.conf", "main.conf:1: includes are nested more than 16 deep; does 'main.conf' include itself?"},
    {"include /dev/zero", "main.conf:1: '/dev/zero' takes the configuration past 16 MiB"},
};

START_TEST(a_problem_names_its_place_and_its_cause_but_no_secret) {
    for (size_t i = 0; i < COUNT_OF(bad_files); i++) {
        sample_start();
        ck_assert_str_eq(load_text(bad_files[i].text), bad_files[i].problem);
        sample_stop();
    }
}
END_TEST

START_TEST(includes_are_read_in_place_and_in_order_of_name) {
    sample_start();
    write_file("2.inc", "hz 2");
    write_file("1.inc", "hz 1\nmaxmemory 1\nmasterauth included");
    ck_assert_str_eq(load_text("maxmemory 9\ninclude *.inc\ninclude absent/*.inc\nmasterauth main"), "");
    ck_assert_int_eq(sample.hz, 2);
    ck_assert_int_eq(sample.maxmemory_bytes, 1);
    ck_assert_str_eq(sample.password.data, "main");
    sample_stop();
}
END_TEST

START_TEST(an_include_after_dir_is_relative_to_it) {
    sample_start();
    ck_assert_int_eq(mkdir("data", 0700), 0);
    write_file("data/more.conf", "\nhz 0");
    assert_contains(load_text("dir data\ninclude more.conf"), "data/more.conf:2: cannot set 'hz'");
    sample_stop();
}
END_TEST

START_TEST(includes_cannot_multiply_without_bound) {
    sample_start();
    buffer lines = {0};
    for (int i = 0; i < 70; i++) buffer_print(&lines, "include c.conf\n");
    write_file("b.conf", buffer_text(&lines));
    write_file("c.conf", "");
    for (char *name = lines.data; (name = strstr(name, " c")); name++) name[1] = 'b';
    assert_contains(load_text(lines.data), "past 4096 files");
    buffer_free(&lines);
    sample_stop();
}
END_TEST

START_TEST(flags_take_their_values_as_redis_server_does) {
    sample_start();
    ck_assert_str_eq(load("--bind", "::1", "-::2", "--masterauth", "--hz", "--hz 30", "--maxmemory", "1k"), "");
    ck_assert_str_eq(sample.addresses.data, "::1 -::2");
    ck_assert_str_eq(sample.password.data, "--hz");
    ck_assert_int_eq(sample.hz, 30);
    ck_assert_int_eq(sample.maxmemory_bytes, 1000);
    ck_assert_str_eq(config_file_path(registry), "");
    sample_stop();
}
END_TEST

START_TEST(a_stray_argument_is_refused) {
    sample_start();
    write_file("main.conf", "");
    assert_contains(load("main.conf", "other.conf"), "command line: expected one file at most");
    assert_contains(load("-hz", "5"), "command line: expected one file at most");
    ck_assert_str_eq(load("--"), "command line: '--' needs the name of a directive");
    ck_assert_str_eq(load("--hz"), "command line: 'hz' needs a value");
    ck_assert_str_eq(load("--bind", "--masterauth", "sesame"), "command line: 'bind' needs a value");
    sample_stop();
}
END_TEST

START_TEST(a_flag_can_take_back_what_the_file_asked_for) {
    sample_start();
    write_file("main.conf", "cluster-enabled yes\nslave-read-only YES\nuser default on nopass ~* &* +@all");
    ck_assert_str_eq(load("main.conf", "--cluster-enabled", "no"), "");
    ck_assert_int_eq(config_file_path(registry)[0], '/');
    assert_contains(config_file_path(registry), "/main.conf");
    sample_stop();
}
END_TEST

SUITE("server/config/load", a_file_means_the_same_however_it_was_typed,
      a_problem_names_its_place_and_its_cause_but_no_secret, includes_are_read_in_place_and_in_order_of_name,
      an_include_after_dir_is_relative_to_it, includes_cannot_multiply_without_bound,
      flags_take_their_values_as_redis_server_does, a_stray_argument_is_refused,
      a_flag_can_take_back_what_the_file_asked_for)
