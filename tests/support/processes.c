#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/process.h"
#include "tests/support/support.h"

char shell_output[1 << 16];

static pid_t children[256];
static size_t child_count;

pid_t child_start(void (*run)(void))
{
    pid_t pid = fork();
    assert_true(pid >= 0 && child_count < COUNT_OF(children));
    if (pid > 0)
        return children[child_count++] = pid;

    // Otherwise a failure would go on with the parent's list of tests.
    setenv("CMOCKA_TEST_ABORT", "1", true);
    process_reset_signals();
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    child_count = 0;
    run();
    _exit(EXIT_SUCCESS);
}

static int reap(pid_t child)
{
    int status = -1;
    waitpid(child, &status, 0);
    for (size_t i = 0; i < child_count; i++)
        if (children[i] == child)
            children[i] = children[--child_count];
    return status;
}

void child_join(pid_t child)
{
    EVENTUALLY(!process_exists(child));
    assert_int_equal(reap(child), 0);
}

void child_kill(pid_t child)
{
    kill(child, SIGKILL);
    reap(child);
}

void children_end(void)
{
    while (child_count > 0)
        child_kill(children[0]);
}

static const char *read_status(pid_t pid, const char *label)
{
    static char text[8192];
    char path[64];
    snprintf(path, sizeof path, "/proc/%d/status", pid);

    const char *line = file_read_text(path, text, sizeof text) ? strstr(text, label) : NULL;
    return line ? line + strlen(label) : NULL;
}

bool process_exists(pid_t pid)
{
    const char *state = read_status(pid, "\nState:\t");
    return state && *state != 'Z' && *state != 'X';
}

int64_t process_switches(pid_t pid)
{
    int64_t voluntary = strtoll(read_status(pid, "\nvoluntary_ctxt_switches:") ?: "", NULL, 10);
    return voluntary + strtoll(read_status(pid, "\nnonvoluntary_ctxt_switches:") ?: "", NULL, 10);
}

int shell(const char *format, ...)
{
    char script[8192] = "exec 2>&1 </dev/null; ";
    size_t length = strlen(script);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(script + length, sizeof script - length, format, arguments);
    va_end(arguments);

    FILE *stream = popen(script, "re"); // NOLINT(cert-env33-c): a shell is the point
    assert_non_null(stream);
    shell_output[fread(shell_output, 1, sizeof shell_output - 1, stream)] = '\0';

    int status = pclose(stream);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
