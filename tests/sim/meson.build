simulator = files('caller.c', 'cluster.c', 'disk.c', 'network.c', 'workload.c')

sim = executable('sim', simulator, dependencies: runner, build_by_default: false, sources: files(
  'account_test.c',
  'audit.c',
  'background_test.c',
  'crowd.c',
  'damage_test.c',
  'expiry_test.c',
  'failover_simulation_test.c',
  'failover_test.c',
  'faults.c',
  'feature_level_test.c',
  'field_expiry_test.c',
  'fresh_reads_test.c',
  'group.c',
  'handover_test.c',
  'identity_test.c',
  'lag_test.c',
  'limit_test.c',
  'migration_test.c',
  'operations_test.c',
  'pieces_test.c',
  'position_test.c',
  'reads_test.c',
  'recorder.c',
  'replication_test.c',
  'restart_test.c',
  'sentinel.c',
  'simulation_test.c',
  'types_test.c',
))

test('sim', sim, env: test_environment, timeout: 900)
