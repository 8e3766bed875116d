server_sources += files(
  'checks.c',
  'freer.c',
  'http.c',
  'listeners.c',
  'loop.c',
  'machine.c',
  'routes.c',
  'service.c',
  'socket.c',
  'tls.c',
)
