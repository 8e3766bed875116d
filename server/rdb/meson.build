server_sources += files(
  'crc64.c',
  'dump.c',
  'import.c',
  'input.c',
  'output.c',
  'pack.c',
  'types/collection_codec.c',
  'types/string_codec.c',
  'value.c',
)
