#include "keeper/notify.h"

#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

void notify_ready(void)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = text_variable("NOTIFY_SOCKET");
    const char *started = text_variable("SYSTEMD_EXEC_PID"); // since systemd 248
    if (!path || (started && strtol(started, NULL, 10) != getpid()) ||
        !text_copy(address.sun_path, sizeof address.sun_path, path))
        return;
    if (*path == '@')
        address.sun_path[0] = '\0';

    int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    sendto(fd, "READY=1", strlen("READY=1"), MSG_NOSIGNAL, (const struct sockaddr *)&address,
           offsetof(struct sockaddr_un, sun_path) + strlen(path));
    file_close(&fd);
}
