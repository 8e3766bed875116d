server_sources += files(
  'channel.c',
  'downlink.c',
  'forwarding.c',
  'link.c',
  'proxy.c',
  'reply_scanner.c',
  'router.c',
  'uplink.c',
)
