// With WEIR_CHECK_INVARIANTS set, the scheduler and the gateway check their whole state after each
// step of their loops. The tests set it, and so check the very programs that are shipped.
#pragma once

#include <stdbool.h>

bool invariants_are_checked(void);

// Says which on stderr, and aborts.
_Noreturn void invariant_fail(const char *file, int line, const char *condition);

#define INVARIANT(condition) \
    ((condition) ? (void)0 : invariant_fail(__FILE__, __LINE__, #condition))
