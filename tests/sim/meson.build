sim = executable('sim', dependencies: runner, build_by_default: false, sources: files(
  'account_test.c',
  'audit.c',
  'caller.c',
  'cluster.c',
  'expiry_test.c',
  'limit_test.c',
  'network.c',
  'pieces_test.c',
  'reads_test.c',
  'replication_test.c',
  'simulation_test.c',
  'types_test.c',
  'workload.c',
))

test('sim', sim, env: test_environment, timeout: 300)
