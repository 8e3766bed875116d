server_sources += files(
  'directive.c',
  'load.c',
  'print.c',
  'registry.c',
  'replace.c',
  'rewrite.c',
  'runtime.c',
  'suggestion.c',
  'unsupported.c',
  'user_lines.c',
  'value.c',
)
