#include "journal/writer/pool.h"

#include <stdlib.h>
#include <unistd.h>

const struct segment *segment;
const struct control *control;

static struct link scheduler = {.socket = WORKER_SOCKET_FD};

int pool_attach(void)
{
    static struct segment own;
    int result = link_greet(&scheduler, NULL, &own);
    segment = &own;
    control = own.control;
    return MIN(result, 0);
}

int pool_ask(struct request *request, const struct fds *sent, struct fds *received)
{
    int error = link_ask(&scheduler, request, sent, NULL, received);
    if (error == WEIR_ECLOSED)
        _exit(EXIT_FAILURE);
    return error;
}

void *must_have(void *allocated)
{
    if (!allocated)
        abort();
    return allocated;
}
