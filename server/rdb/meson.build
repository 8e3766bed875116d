server_sources += files(
  'crc64.c',
  'dump.c',
  'import.c',
  'input.c',
  'pack.c',
  'value.c',
)
