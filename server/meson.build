server_sources = []
subdir('config')
subdir('store')
subdir('commands')
subdir('script')
subdir('clients')
subdir('persist')
subdir('monitor')
subdir('node')

server_needs = [replication, xxhash, lzf, openssl, lua, libm, microhttpd, systemd]
server = declare_dependency(
  dependencies: server_needs,
  link_with: library('server', server_sources, dependencies: server_needs),
)
