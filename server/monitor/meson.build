server_sources += files(
  'error_stats.c',
  'exposition.c',
  'info.c',
  'latency.c',
  'memory.c',
  'process.c',
  'profiler.c',
  'settings.c',
  'slowlog.c',
  'trace.c',
)
