server_sources += files(
  'files.c',
  'format.c',
  'loader.c',
  'recovery.c',
  'scanner.c',
  'survey.c',
)
