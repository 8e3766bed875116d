# Laid over compose.yaml, this gives each node a volume that can be filled without filling the host's disk.
x-small: &small
  driver_opts: {type: tmpfs, device: tmpfs, o: "size=4m,uid=6379,gid=6379"}

volumes:
  node1: *small
  node2: *small
  node3: *small
  node4: *small
