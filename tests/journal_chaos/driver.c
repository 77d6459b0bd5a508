#include "tests/journal_chaos/driver.h"

#include <ftw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/folder.h"
#include "base/path.h"
#include "base/process.h"
#include "tests/journal_chaos/client.h"

enum { PAUSE_US = 300, FOLDER_DEPTH_MAX = 8 };

static const int interruptions[] = {SIGINT, SIGTERM, SIGHUP};
static volatile sig_atomic_t is_interrupted;

static char folder[] = "/tmp/weir-journal-chaos-XXXXXX";
static char log_path[PATH_MAX];
static char output_path[PATH_MAX];
static const char *circumstance;
static unsigned seed;
static pid_t children[CHILDREN];

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

static void clear_up(void)
{
    process_end_descendants();
    if (!getenv("JOURNAL_CHAOS_KEEP"))
        nftw(folder, remove_entry, FOLDER_DEPTH_MAX, FTW_DEPTH | FTW_PHYS);
}

static void note_interruption(int signal)
{
    (void)signal;
    is_interrupted = true;
}

static void set_path(const char *variable, const char *name)
{
    char path[PATH_MAX];
    path_format(path, "%s/%s", folder, name);
    setenv(variable, path, true);
}

void driver_open(const char *given_circumstance, unsigned given_seed)
{
    circumstance = given_circumstance;
    seed = given_seed;
    if (!mkdtemp(folder)) {
        perror(folder);
        exit(EXIT_FAILURE);
    }

    atexit(clear_up);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        signal(interruptions[i], note_interruption);

    setenv("WEIR_POOL", "chaos", true);
    setenv("WEIR_CHECK_INVARIANTS", "1", true);
    setenv("WEIR_RUNTIME_DIR", folder, true);
    set_path("WEIR_STATE_DIR", "state");
    set_path("WEIR_FAULT_FILE", "trap");
    set_path(LEDGER_VARIABLE, "ledger");

    struct folder runtime;
    if (!ledger_open() || folder_locate(&runtime, NULL) < 0 ||
        !path_format(log_path, "%s/" FOLDER_LOG, runtime.path) ||
        !path_format(output_path, "%s/output", folder)) {
        perror(folder);
        exit(EXIT_FAILURE);
    }

    for (int client = 0; client < CLIENTS; client++)
        ledger->accounts[client].possible_caps = 1;
}

const char *driver_folder(void)
{
    return folder;
}

const char *driver_log_path(void)
{
    return log_path;
}

const char *driver_output_path(void)
{
    return output_path;
}

unsigned driver_roll(unsigned sides)
{
    return rand_r(&seed) % sides;
}

// ---- Children -----------------------------------------------------------------------------------

bool driver_fork(enum child child, const char *process_name)
{
    children[child] = fork();
    if (children[child] < 0) {
        perror("cannot fork");
        exit(EXIT_FAILURE);
    }
    if (children[child] > 0)
        return false;

    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, process_name);
    for (size_t i = 0; i < COUNT_OF(interruptions); i++)
        signal(interruptions[i], SIG_DFL);
    return true;
}

static bool is_crash(int status)
{
    int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
    return signal == SIGABRT || signal == SIGSEGV || signal == SIGBUS || signal == SIGILL;
}

static void reap(void)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        if (is_crash(status))
            violation(0, "process %d %s", pid, process_ending(status).text);

        for (enum child child = 0; child < CHILDREN; child++) {
            if (children[child] != pid)
                continue;
            if (status != 0 && status != SIGKILL)
                violation(0, "%s %s", child == CHILD_KEEPER ? "the keeper" : "a client",
                          process_ending(status).text);
            children[child] = 0;
        }
    }
}

pid_t driver_child(enum child child)
{
    reap();
    return children[child];
}

void driver_kill(enum child child)
{
    if (children[child])
        kill(children[child], SIGKILL);
    AWAIT(!driver_child(child), "a killed process never ended");
}

void driver_start_client(int client)
{
    unsigned own_seed = rand_r(&seed);
    if (driver_fork(client, "chaos-client")) {
        client_run(client, own_seed);
        _exit(EXIT_SUCCESS);
    }
}

void driver_start_clients(void)
{
    for (int client = 0; client < CLIENTS; client++)
        driver_start_client(client);
}

bool driver_clients_have_left(pid_t except)
{
    for (int client = 0; client < CLIENTS; client++)
        if (driver_child(client) && children[client] != except)
            return false;
    return true;
}

// ---- Waiting ------------------------------------------------------------------------------------

static void print_file(const char *path)
{
    FILE *file = fopen(path, "re");
    if (!file)
        return;

    for (char line[1024]; fgets(line, sizeof line, file);)
        if (!strstr(line, "weir: restored") && !strstr(line, "had been interrupted"))
            fprintf(stderr, "%s: %s", basename(path), line);
    fclose(file);
}

static _Noreturn void give_up(const char *what)
{
    print_file(output_path);
    print_file(log_path);
    for (int client = 0; client < CLIENTS && !ledger->violations; client++)
        for (int i = 0; i < WINDOW; i++)
            if (ledger->accounts[client].window[i])
                fprintf(stderr, "client %d waits for task %ju\n", client,
                        (uintmax_t)ledger->records[ledger->accounts[client].window[i]].id);

    fprintf(stderr, "FAILED %s: %s\n", circumstance, what);
    exit(EXIT_FAILURE);
}

void driver_pause(int64_t end_ns, const char *what)
{
    reap();
    if (is_interrupted)
        exit(EXIT_FAILURE);
    if (ledger->violations > 0)
        give_up(ledger->first_violation);
    if (clock_now_ns() > end_ns)
        give_up(what);
    usleep(PAUSE_US);
}

void driver_await_results(uint64_t count)
{
    uint64_t due = ledger->results + count;
    AWAIT(ledger->results >= due, "the pool has stopped working");
}
