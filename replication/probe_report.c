#include "replication/probe_report.h"

Wire__Probe *probe_report_describe(const probe_report *report, probe_message *room) {
    Wire__Probe *probe = &room->probe;
    wire__probe__init(probe);
    probe->id = report->id;
    probe->run = report->run;
    probe->host = (char *)report->address.host;
    probe->port = (uint32_t)report->address.port;
    probe->voter_set = voter_set_describe(&report->voter_set, &room->voter_set);
    probe->is_primary = report->is_primary;
    probe->is_leader = report->is_leader;
    probe->knows_link = report->knows_link;
    probe->primary_host = (char *)report->primary.host;
    probe->primary_port = (uint32_t)report->primary.port;
    return probe;
}

bool probe_report_read(probe_report *report, const Wire__Probe *message, const char *peer) {
    *report = (probe_report){message->id, message->run, .is_primary = message->is_primary,
                             .is_leader = message->is_leader, .knows_link = message->knows_link};
    return message->id && voter_set_read(&report->voter_set, message->voter_set) &&
           endpoint_make(&report->address, *message->host ? message->host : peer, message->port) &&
           endpoint_make(&report->primary, message->primary_host, message->primary_port);
}
