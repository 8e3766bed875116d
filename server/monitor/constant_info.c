#include "server/monitor/constant_info.h"

#define ALWAYS(value, why) METRIC_CONSTANT, .constant = (value), .help = "Always `" value "`" why "."
#define NO_FORKS ALWAYS("0", ": nothing forks")

const metric constant_metrics[] = {
    {"Server", "server_name", ALWAYS("lapse", "")},
    {"Server", "server_mode", ALWAYS("standalone", ". It is Valkey's name for `redis_mode`")},
    {"Server", "redis_git_sha1", ALWAYS("00000000", ", as in a release of Redis")},
    {"Server", "redis_git_dirty", ALWAYS("0", "")},
    {"Server", "redis_build_id", ALWAYS("0", "")},
    {"Server", "multiplexing_api", ALWAYS("epoll", "")},
    {"Memory", "used_memory_startup", ALWAYS("0", ": `used_memory` leaves out the fixed parts")},
    {"Persistence", "rdb_last_cow_size", NO_FORKS},
    {"Persistence", "aof_last_cow_size", NO_FORKS},
    {"Stats", "total_forks", NO_FORKS},
    {"Stats", "latest_fork_usec", NO_FORKS},
    {"Stats", "slave_expires_tracked_keys", ALWAYS("0", ": no replica is writable")},
    {"CPU", "used_cpu_sys_children", ALWAYS("0.000000", ": nothing forks")},
    {"CPU", "used_cpu_user_children", ALWAYS("0.000000", ": nothing forks")},
    {0},
};
