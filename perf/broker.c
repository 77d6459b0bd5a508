#include "perf/broker.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/error.h"
#include "base/file.h"
#include "base/install.h"

static pid_t start(const char *const *words)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;

    // Debian puts the server where only root's PATH looks.
    char path[8192];
    snprintf(path, sizeof path, "%s:/usr/sbin", getenv("PATH") ?: "");
    setenv("PATH", path, true);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    execvp(words[0], (char *const *)words);
    _exit(EXIT_FAILURE);
}

static int make_key(struct broker *broker)
{
    snprintf(broker->folder, sizeof broker->folder, "/tmp/weir-broker-XXXXXX");
    if (!mkdtemp(broker->folder))
        return error_system("cannot make a folder for the broker");

    int status = -1;
    char gateway[PATH_MAX];
    snprintf(broker->key, sizeof broker->key, "key=%s/key", broker->folder);
    waitpid(start((const char *[]){install_path(weir_strerror(0), "weir-gateway", gateway),
                                   "--keygen", strchr(broker->key, '/'), NULL}),
            &status, 0);
    return status == 0 ? 0 : error_set(WEIR_ESYSTEM, "cannot make a key");
}

int broker_start(struct broker *broker)
{
    int error = *broker->folder ? 0 : make_key(broker);
    if (error)
        return error;

    const char *port = *broker->url ? strrchr(broker->url, ':') + 1 : "-1";
    broker->pid = start((const char *[]){"nats-server", "-a", "127.0.0.1", "-p", port, "-l",
                                         "/dev/null", "--ports_file_dir", broker->folder, NULL});

    // It writes this file once it listens: {"nats":["nats://127.0.0.1:4222"]}
    char path[128];
    char text[256];
    snprintf(path, sizeof path, "%s/nats-server_%d.ports", broker->folder, broker->pid);
    while (!file_read_text(path, text, sizeof text) ||
           sscanf(text, "{\"nats\":[\"%63[^\"]", broker->url) != 1) {
        if (waitpid(broker->pid, NULL, WNOHANG) != 0) {
            broker->pid = 0;
            return error_set(WEIR_ENOENT, "cannot run nats-server; is it installed?");
        }
        usleep(1000);
    }

    unlink(path);
    snprintf(broker->join, sizeof broker->join, "join=%s", broker->url);
    return 0;
}

void broker_kill(struct broker *broker)
{
    if (broker->pid > 0) {
        kill(broker->pid, SIGKILL);
        waitpid(broker->pid, NULL, 0);
    }
    broker->pid = 0;
}

void broker_remove(struct broker *broker)
{
    broker_kill(broker);
    unlink(strchr(broker->key, '/') ?: "");
    rmdir(broker->folder);
    *broker = (struct broker){0};
}
