server_sources += files(
  'crc64.c',
  'dump.c',
  'files.c',
  'format.c',
  'import.c',
  'loader.c',
  'rdb_input.c',
  'rdb_pack.c',
  'rdb_value.c',
  'recovery.c',
  'scanner.c',
  'survey.c',
)
