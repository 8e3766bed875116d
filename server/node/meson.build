server_sources += files(
  'background.c',
  'connections.c',
  'listeners.c',
  'loop.c',
  'node.c',
  'reference.c',
  'role.c',
  'role_report.c',
  'service.c',
  'settings.c',
)
