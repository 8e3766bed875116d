"""CLIENT PAUSE WRITE and scripts that declare no writes."""


def test_a_pause_of_writes_holds_only_scripts_that_may_write(either):
    text = "#!lua flags=no-writes\nreturn redis.call('exists', 'key')"
    sha, writer = either.call("SCRIPT", "LOAD", text), either.connect()
    assert either.call("CLIENT", "PAUSE", 600_000, "WRITE") == "OK"
    try:
        writer.send("EVAL", "return redis.call('incr', 'key')", 0)
        assert either.pipeline([("EVAL", text, 0), ("EVALSHA", sha, 0)]) == [0, 0]
        assert either.pipeline([("MULTI",), ("EVALSHA", sha, 0), ("EXEC",)])[-1] == [0]
    finally:
        either.call("CLIENT", "UNPAUSE")
    assert writer.read() == 1
