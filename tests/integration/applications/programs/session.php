<?php
// One request of a visitor. Usage: php session.php PORT SESSION_ID visit|log-out
ini_set("session.save_handler", "redis");
ini_set("session.save_path", "tcp://127.0.0.1:$argv[1]");
ini_set("redis.session.locking_enabled", "1");
ini_set("redis.session.lock_retries", "-1");
session_id($argv[2]);
session_start();

if ($argv[3] === "log-out") {
    session_destroy();
} else {
    echo $_SESSION["visits"] = ($_SESSION["visits"] ?? 0) + 1;
}
