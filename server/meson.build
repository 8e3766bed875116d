server_sources = []
subdir('config')
subdir('store')
subdir('dispatch')
subdir('commands')
subdir('script')
subdir('acl')
subdir('pubsub')
subdir('clients')
subdir('forward')
subdir('rdb')
subdir('persist')
subdir('insight')
subdir('monitor')
subdir('source')
subdir('node')
subdir('check')
subdir('daemon')

server_needs = [replication, xxhash, lzf, zstd, isal, openssl, lua, libm, microhttpd, systemd]
server = declare_dependency(
  dependencies: server_needs,
  link_with: library('server', server_sources, dependencies: server_needs),
)
