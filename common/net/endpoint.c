/* Parses, compares and prints hosts with their ports. */
#include "common/net/endpoint.h"

#include <ctype.h>
#include <strings.h>

#include "common/number.h"

endpoint_name endpoint_named(const endpoint *address) {
    endpoint_name name;
    bool has_brackets = strchr(address->host, ':');
    char *end = slice_copy(name.text, has_brackets ? SLICE("[") : SLICE(""));
    end = slice_copy(end, slice_of(address->host));
    end = slice_copy(end, has_brackets ? SLICE("]:") : SLICE(":"));
    end[format_unsigned(end, (uint16_t)address->port).length] = '\0';
    return name;
}

bool is_host_name(slice text) {
    static const char marks[] = {'.', ':', '-', '_', '%'};
    for (size_t i = 0; i < text.length; i++)
        if (!isalnum((unsigned char)text.data[i]) && !memchr(marks, text.data[i], sizeof marks)) return false;
    return text.length && text.length < HOST_TEXT_BYTES;
}

const char *endpoint_parse(endpoint *parsed, slice host, slice port) {
    int64_t number;
    if (!parse_integer(port, &number) || number < 1 || number > UINT16_MAX) return "Invalid master port";
    if (!is_host_name(host)) return "Invalid master host";
    *parsed = (endpoint){.port = (int)number};
    slice_copy(parsed->host, host);
    return NULL;
}

bool endpoint_make(endpoint *made, const char *host, uint32_t port) {
    *made = (endpoint){0};
    if (!port) return true;
    if (port > UINT16_MAX || !is_host_name(slice_of(host))) return false;
    slice_copy(made->host, slice_of(host));
    made->port = (int)port;
    return true;
}

bool endpoint_equals(const endpoint *one, const endpoint *other) {
    return one->port == other->port && (!one->port || strcasecmp(one->host, other->host) == 0);
}
