#include "base/invariant.h"

#include <stdio.h>
#include <stdlib.h>

bool invariants_are_checked(void)
{
    static int is_set = -1;
    if (is_set < 0)
        is_set = *(getenv("WEIR_CHECK_INVARIANTS") ?: "") != '\0';
    return is_set;
}

void invariant_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: broken invariant: %s\n", file, line, condition);
    abort();
}
