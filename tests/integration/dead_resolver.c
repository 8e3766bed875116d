/* For LD_PRELOAD: no name is looked up. One that starts with "slow" is noted in the file `lookups`, and fails only once
 * the file `answer` exists. */
#include <dlfcn.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef int resolver(const char *, const char *, const struct addrinfo *, struct addrinfo **);

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): the C library's names are reserved
int getaddrinfo(const char *host, const char *port, const struct addrinfo *hints, struct addrinfo **found) {
    struct addrinfo numeric = *hints;
    numeric.ai_flags |= AI_NUMERICHOST;
    if (!(hints->ai_flags & AI_NUMERICHOST) && strncmp(host, "slow", 4) == 0) {
        FILE *notes = fopen("lookups", "a");
        if (!notes) return EAI_SYSTEM;
        fprintf(notes, "%s\n", host);
        fclose(notes);
        while (access("answer", F_OK) != 0) usleep(5000);
    }
    resolver *real;
    *(void **)&real = dlsym(RTLD_NEXT, "getaddrinfo");
    return real(host, port, &numeric, found);
}
