server_sources += files(
  'directive.c',
  'foreign.c',
  'load.c',
  'print.c',
  'registry.c',
  'replace.c',
  'rewrite.c',
  'runtime.c',
  'suggestion.c',
  'user_lines.c',
  'value.c',
)
