// A command that uses a known amount of CPU time or memory.
//
//     load spin MILLISECONDS [THREADS]   until it has had so much CPU time; with 0, for ever
//     load orphan MILLISECONDS           the same in a child, whose end it ignores
//     load share MILLISECONDS            spins for so long, and prints the percent of a CPU it had
//     load touch MIB                     and exits at once
//     load hold MIB [FORKS]              makes the file "held", and waits for the file "gate"
//     load leak
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/limits.h"

static void *spin(void *limit_ns)
{
    while (!*(int64_t *)limit_ns || clock_cpu_ns(CLOCK_PROCESS_CPUTIME_ID) < *(int64_t *)limit_ns)
        for (volatile int turn = 0; turn < 100000; turn++)
            continue;
    exit(EXIT_SUCCESS);
}

static void print_share(int64_t duration_ns)
{
    int64_t start_ns = clock_now_ns();
    int64_t before_ns = clock_cpu_ns(CLOCK_PROCESS_CPUTIME_ID);
    while (clock_now_ns() < start_ns + duration_ns)
        continue;
    int64_t used_ns = clock_cpu_ns(CLOCK_PROCESS_CPUTIME_ID) - before_ns;
    printf("%d\n", (int)(100 * used_ns / (clock_now_ns() - start_ns)));
}

static void touch(long mebibytes)
{
    if (mmap(NULL, mebibytes * MIB, PROT_READ | PROT_WRITE,
             MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_POPULATE, -1, 0) == MAP_FAILED)
        exit(EXIT_FAILURE);
}

static void hold(long mebibytes, long forks)
{
    touch(mebibytes);
    while (forks-- > 0)
        if (fork() == 0)
            pause();

    close(open("held", O_CREAT | O_WRONLY, 0600));
    while (access("gate", F_OK) < 0)
        usleep(2000);
}

int main(int argc, char **argv)
{
    const char *kind = argc > 1 ? argv[1] : "";
    long amount = argc > 2 ? strtol(argv[2], NULL, 10) : 0;
    long count = argc > 3 ? strtol(argv[3], NULL, 10) : 0;
    int64_t duration_ns = amount * MILLISECOND_NS;

    if (strcmp(kind, "spin") == 0) {
        for (pthread_t thread; count > 1; count--)
            pthread_create(&thread, NULL, spin, &duration_ns);
        spin(&duration_ns);
    } else if (strcmp(kind, "orphan") == 0) {
        signal(SIGCHLD, SIG_IGN);
        if (fork() == 0)
            spin(&duration_ns);
        wait(NULL);
    } else if (strcmp(kind, "share") == 0) {
        print_share(duration_ns);
    } else if (strcmp(kind, "touch") == 0) {
        touch(amount);
    } else if (strcmp(kind, "hold") == 0) {
        hold(amount, count);
    } else if (strcmp(kind, "leak") == 0) {
        // A limit that does not work must not take the host with it.
        for (int step = 0; step < 512; step++, usleep(5000))
            touch(1);
        pause();
    } else {
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
