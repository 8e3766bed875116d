#include "server/rdb/import.h"

#include "server/rdb/crc64.h"
#include "tests/unit/server/store/fixture.h"

/* An auxiliary field, a compressed string with a deadline of 5,000 ms, an empty set, and in database 2 a packed hash.
 */
#define SAMPLE                                                                                                         \
    SLICE("REDIS0011\xfa\1a\xc0\x40\xfe\0\xfb\2\1"                                                                     \
          "\xfc\x88\x13\0\0\0\0\0\0\0\1s\xc3\5\x15\0x\xe0\x0b\0"                                                       \
          "\2\1e\0"                                                                                                    \
          "\xfe\2\xf4\1\1\0\x10\1h\x0c\x0c\0\0\0\2\0\x81g\2\7\1\xff")

#define MODULE_ID "\xf7\x81\xb5\xeb\x2d\xff\xfa\xdd\x6c\x01"

static buffer file_of(slice items) {
    buffer file = {0};
    buffer_append(&file, items);
    buffer_append_byte(&file, '\xff');
    for (uint64_t crc = crc64(0, buffer_slice(&file)), i = 0; i < 8; i++)
        buffer_append_byte(&file, (char)(crc >> 8 * i));
    return file;
}

static import_state finish(importer *importer) {
    import_state state;
    while ((state = import_step(importer)) == IMPORT_RUNNING) continue;
    return state;
}

static void expect_refusal(slice file, const char *words) {
    fixture *fixture = fixture_create(&(generator){1}, (store_options){0});
    importer *importer = import_open_bytes(fixture->store, file);
    EXPECT(finish(importer) == IMPORT_FAILED);
    if (!strstr(import_problem(importer), words)) ck_abort_msg("No \"%s\" in: %s", words, import_problem(importer));
    import_close(importer);
    fixture_destroy(fixture);
}

START_TEST(the_checksum_is_the_catalogued_one) {
    ck_assert_uint_eq(crc64(0, SLICE("123456789")), 0xe9c6d914c4b8d9ca);
    ck_assert_uint_eq(crc64(crc64(0, SLICE("1234")), SLICE("56789")), 0xe9c6d914c4b8d9ca);
}
END_TEST

START_TEST(dead_and_empty_keys_are_skipped_and_counted) {
    buffer file = file_of(SAMPLE);
    for (int is_dead = 0; is_dead < 2; is_dead++) {
        fixture *fixture = fixture_create(&(generator){1}, (store_options){0});
        fixture->now.unix_offset_ms = 3999 + is_dead;
        importer *importer = import_open_bytes(fixture->store, buffer_slice(&file));
        ck_assert_int_eq(finish(importer), IMPORT_DONE);
        import_progress progress = import_progress_of(importer);
        EXPECT(progress.keys == 2U - is_dead && progress.dead_keys == (uint64_t)is_dead && progress.empty_keys == 1);
        EXPECT(progress.read_bytes == file.length && progress.total_bytes == file.length);

        const entry *string = store_locate(fixture->store, 0, SLICE("s")).entry;
        EXPECT(is_dead ? !string : entry_deadline_ms(string) == 1001 && entry_string(string).length == 21);
        member field;
        EXPECT(collection_find(store_locate(fixture->store, 2, SLICE("h")).entry, SLICE("g"), &field));
        EXPECT_SLICE(field.value, SLICE("7"));
        import_close(importer);
        fixture_destroy(fixture);
    }
    buffer_free(&file);
}
END_TEST

START_TEST(every_cut_and_every_flipped_bit_is_refused) {
    buffer file = file_of(SAMPLE);
    for (size_t at = 0; at < file.length; at++) {
        expect_refusal((slice){file.data, at}, "ends too early");
        for (int bit = 0; bit < 8; bit++) {
            file.data[at] ^= 1 << bit;
            expect_refusal(buffer_slice(&file), "Cannot import");
            file.data[at] ^= 1 << bit;
        }
    }
    buffer_free(&file);
}
END_TEST

START_TEST(a_refusal_names_its_cause) {
    expect_refusal(SLICE("*2\r\n$6\r\nSELECT"), "not an RDB file");
    expect_refusal(SLICE("REDIS0015"), "its RDB version is 15");
    expect_refusal(SLICE("REDIS0009\xff\0\0\0\0\0\0\0\0*2\r\n"), "append-only log");
    expect_refusal(SLICE("REDIS0004\xff*3\r\n$3\r\nSET\r\n$1\r\nk\r\n$13\r\nas long as it\r\n"), "append-only log");
    expect_refusal(SLICE("REDIS0009\0\1k\1v\0\1k\1w"), "offset 14, key \"k\" in database 0: the key occurs twice");
    expect_refusal(SLICE("REDIS0009\7\2\0\n"), "key \"\\x00\\x0a\" in database 0: it is a module's value");
    expect_refusal(SLICE("REDIS0009" MODULE_ID "\2\1\6"), "a module's data has a field of an unknown kind");
    expect_refusal(SLICE("REDIS0009" MODULE_ID "\2\1\4"), "ends too early");
    expect_refusal(SLICE("REDIS0013\xf3"), "a module's metadata");
    expect_refusal(SLICE("VALKEY080\xf3"), "slot migration");
}
END_TEST

START_TEST(a_key_that_dies_half_filled_leaves_nothing) {
    buffer items = {0};
    buffer_append(&items, SLICE("REDIS0009\xfd\5\0\0\0\1\1l\x50\0"));
    for (int i = 0; i < 0x1000; i++) buffer_append(&items, SLICE("\1x"));
    buffer file = file_of(buffer_slice(&items));
    for (int is_reclaimed = 0; is_reclaimed < 2; is_reclaimed++) {
        fixture *fixture = fixture_create(&(generator){1}, (store_options){0});
        importer *importer = import_open_bytes(fixture->store, buffer_slice(&file));
        EXPECT(import_step(importer) == IMPORT_RUNNING && store_key_count(fixture->store, 0) == 1);
        fixture->now.ms = 5000;
        while (is_reclaimed && expiry_reclaim(fixture->store, 1)) continue;
        ck_assert_int_eq(finish(importer), IMPORT_DONE);
        EXPECT(store_key_count(fixture->store, 0) == 0 && import_progress_of(importer).dead_keys == 1);
        import_close(importer);
        fixture_destroy(fixture);
    }
    buffer_free(&items);
    buffer_free(&file);
}
END_TEST

SUITE("persist/import", the_checksum_is_the_catalogued_one, dead_and_empty_keys_are_skipped_and_counted,
      every_cut_and_every_flipped_bit_is_refused, a_refusal_names_its_cause, a_key_that_dies_half_filled_leaves_nothing)
