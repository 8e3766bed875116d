page_files = {}
foreach name : [
  'answers.js', 'curve.js', 'dom.js', 'figures.js', 'format.js', 'graph.js', 'icon.svg', 'index.html', 'keys.css',
  'keys.js', 'model.js', 'page.css', 'page.js', 'replicas.js', 'resp.js', 'topology.js',
]
  text = import('fs').read('page' / name)
  # Question marks too, since C would read JavaScript's ?? as the start of a trigraph.
  foreach special : ['\\', '"', '?']
    text = text.replace(special, '\\' + special)
  endforeach
  page_files += {'PAGE_' + name.underscorify().to_upper(): '"' + text.replace('\n', '\\n') + '"'}
endforeach
configure_file(output: 'page_files.h', configuration: page_files)

server_sources += files(
  'command_log.c',
  'compression_metrics.c',
  'constant_info.c',
  'error_stats.c',
  'exposition.c',
  'failover_metrics.c',
  'info.c',
  'lag_history.c',
  'lag_metrics.c',
  'lag_page.c',
  'latency.c',
  'memory.c',
  'process.c',
  'profiler.c',
  'replication_info.c',
  'settings.c',
  'trace.c',
)
