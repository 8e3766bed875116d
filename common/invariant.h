/* Assertions that stay on in production. They are for our own mistakes; bad input gets an error reply instead. */
#pragma once

_Noreturn void invariant_broken(const char *what, const char *file, int line);

#define INVARIANT(condition)                                                                                           \
    (__builtin_expect(!(condition), 0) ? invariant_broken(#condition, __FILE__, __LINE__) : (void)0)
#define UNREACHABLE() invariant_broken("this line is never reached", __FILE__, __LINE__)
