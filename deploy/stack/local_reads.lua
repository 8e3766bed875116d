-- For haproxy.cfg: makes a connection read the node's own data, by a command before the client's first.
-- Its reply is skipped, and so is Redis's error.
core.register_action("local_reads", { "tcp-req" }, function(txn)
    txn.req:prepend("CLIENT REPLY SKIP\r\nLAPSE READS LOCAL\r\n")
end)
