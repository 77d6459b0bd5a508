#include "client/nesting.h"

static bool in_worker;

void nesting_enter_worker(void)
{
    in_worker = true;
}

bool nesting_in_worker(void)
{
    return in_worker;
}
