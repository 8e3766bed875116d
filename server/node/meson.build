server_sources += files(
  'background.c',
  'listeners.c',
  'loop.c',
  'node.c',
  'reference.c',
  'role.c',
  'role_report.c',
  'service.c',
  'settings.c',
)
