"""The features that Lapse lacks say so."""

import pytest

from resp import error_code


@pytest.mark.parametrize(
    ("command", "words"),
    [
        ("DEBUG SLEEP 0", "Debugging commands are not supported"),
        ("CLUSTER INFO", "cluster support disabled"),
        ("MODULE UNLOAD name", "Modules are not supported"),
        ("PSYNC ? -1", "replication protocol is not supported"),
    ],
)
def test_command_names_what_is_lacking(primary, command, words):
    command = command.split()
    _, refusal, outcome = primary.pipeline([("MULTI",), command, ("EXEC",)])
    assert words in refusal
    assert error_code(outcome) == "EXECABORT"
    assert words in primary.call("EVAL", "return redis.call(unpack(ARGV))", 0, *command)


def test_command_leaves_them_out(primary):
    assert primary.call("COMMAND", "INFO", "debug", "cluster", "module|load") == [None] * 3


def test_there_are_no_modules(primary):
    assert primary.call("MODULE", "LIST") == []


def test_no_client_is_an_import_source(primary, start_oracle):
    requests = [("CLIENT", "IMPORT-SOURCE", word) for word in ["ON", "off", "maybe"]]
    assert primary.pipeline(requests) == start_oracle("valkey-9.1").pipeline(requests)


def test_readonly_and_readwrite_change_nothing(primary, replica):
    assert primary.pipeline([("READONLY",), ("SET", "key", 1)]) == ["OK", "OK"]
    assert replica.call("READWRITE") == "OK"
    assert error_code(replica.call("SET", "key", 1)) == "READONLY"
