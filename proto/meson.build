schemas = custom_target('schemas',
  input: 'replication.proto',
  output: ['replication.pb-c.c', 'replication.pb-c.h'],
  command: [find_program('protoc-c'), '--proto_path=@CURRENT_SOURCE_DIR@', '--c_out=@OUTDIR@', '@INPUT@'],
)

proto_needs = [common, protobuf_c]
proto = declare_dependency(
  sources: schemas[1],
  dependencies: proto_needs,
  link_with: library('proto', schemas, dependencies: proto_needs, sources: files(
    'batch.c',
    'event.c',
    'frame.c',
    'reply.c',
    'request.c',
    'request_index.c',
  )),
)
