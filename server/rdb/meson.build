server_sources += files(
  'crc64.c',
  'dump.c',
  'import.c',
  'input.c',
  'migrate_command.c',
  'migration.c',
  'output.c',
  'pack.c',
  'target_link.c',
  'types/collection_codec.c',
  'types/string_codec.c',
  'value.c',
)
