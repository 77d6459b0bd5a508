#include "keeper/notify.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

// Before version 248 systemd does not say whom it has started.
static bool was_started_by_systemd(void)
{
    const char *started = text_variable("SYSTEMD_EXEC_PID");
    return started ? strtol(started, NULL, 10) == getpid()
                   : strtol(text_variable("MANAGERPID") ?: "1", NULL, 10) == getppid();
}

void notify_ready(pid_t keeper)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = text_variable("NOTIFY_SOCKET");
    if (!path || !was_started_by_systemd() ||
        !text_copy(address.sun_path, sizeof address.sun_path, path))
        return;
    if (*path == '@')
        address.sun_path[0] = '\0';

    char message[64];
    int length = snprintf(message, sizeof message, "MAINPID=%d\nREADY=1", keeper);
    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, message, length, MSG_NOSIGNAL, (const struct sockaddr *)&address,
           offsetof(struct sockaddr_un, sun_path) + strlen(path));
    file_close(&fd);
}
