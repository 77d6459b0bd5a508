// The processes that use the API. The driver does not, so no call that hangs can hold it up.
#pragma once

#include <stdbool.h>

// Uses detached tasks in every way, until the ledger is closing and all its results are in.
void client_run(int client, unsigned seed);

// Asks for weir_stop_and_keep(). If `may_be_killed`, the pool need not end in order.
void client_stop_pool(bool drain, bool may_be_killed);

// Checks the whole ledger against the pool, once no other client is left.
void client_audit(void);
