<?php
// Usage: php cache_aside.php PRIMARY_PORT REPLICA_PORT
[$primary, $replica] = [new Redis(), new Redis()];
$primary->connect("127.0.0.1", (int) $argv[1]);
$replica->connect("127.0.0.1", (int) $argv[2]);

$user = function (int $id) use ($primary, $replica): string {
    $key = "user:$id";
    if ($cached = $replica->hGetAll($key)) {
        return "hit {$cached["name"]}\n";
    }
    $name = "Zoë $id";
    $primary->multi()->hMSet($key, ["name" => $name])->expire($key, 100)->zIncrBy("loads", 1, $key)->exec();
    $primary->wait(1, 0);
    return "miss $name\n";
};

echo $user(1), $user(1), $user(2);
$primary->del("user:1");
$primary->wait(1, 0);
echo $user(1), $replica->zScore("loads", "user:1"), "\n";
