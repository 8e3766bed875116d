server_sources += files(
  'allowance.c',
  'background.c',
  'connections.c',
  'listeners.c',
  'loop.c',
  'machine.c',
  'node.c',
  'reference.c',
  'role.c',
  'role_report.c',
  'service.c',
  'settings.c',
)
