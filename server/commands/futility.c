#include "server/commands/futility.h"

#include "server/commands/dispatcher.h"

static const struct {
    const char *family;
    value_type type;
} family_types[] = {
    {"string", TYPE_STRING}, {"bitmap", TYPE_STRING}, {"hyperloglog", TYPE_STRING},    {"hash", TYPE_HASH},
    {"list", TYPE_LIST},     {"set", TYPE_SET},       {"sorted-set", TYPE_SORTED_SET},
};

static bool is_foreign_to(const command_family *family, const entry *found) {
    for (size_t i = 0; i < COUNT_OF(family_types); i++)
        if (strcmp(family->name, family_types[i].family) == 0) return found->type != family_types[i].type;
    return false;
}

bool first_key_is_absent(const call *call) { return !call_foresee(call, call->args[1]); }

bool write_is_futile(const call *call) {
    const known_command *known = call->known;
    if (known->row->is_declined && known->row->is_declined(call)) return true;

    /* A second run means a source and a target, whose types need not agree. */
    request_keys keys = request_find_keys(known, call->args, call->count);
    if (keys.run_count != 1) return false;
    key_run run = keys.runs[0];
    bool only_creates = run.flags == (KEY_OW | KEY_INSERT);
    for (size_t at = run.first; at < run.end; at += run.step) {
        const entry *found = call_foresee(call, call->args[at]);
        if (found && (only_creates || (run.flags & KEY_RW && is_foreign_to(known->family, found)))) return true;
    }
    return false;
}
