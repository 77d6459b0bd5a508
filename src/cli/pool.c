// weir start, stop, cap, resources, keygen and perf.
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/install.h"
#include "base/units.h"
#include "cli/cli.h"

static int become(const char *program, char **argv)
{
    char path[PATH_MAX];
    argv[0] = install_path(weir_strerror(0), program, path);
    execv(path, argv);

    cli_warn("cannot run %s: %s", path, strerror(errno));
    return EXIT_FAILURE;
}

int command_start(int argc, char **argv)
{
    (void)argc;
    return become("weir-keeper", argv);
}

int command_perf(int argc, char **argv)
{
    (void)argc;
    return become("weir-perf", argv);
}

int command_keygen(int argc, char **argv)
{
    cli_next_option(argc, argv, NULL);
    cli_expect(argc, 1, 1);

    char path[PATH_MAX];
    if (access(install_path(weir_strerror(0), "weir-gateway", path), F_OK) < 0) {
        cli_warn(INSTALL_LACKS_GATEWAY);
        return EXIT_FAILURE;
    }
    return become("weir-gateway", (char *[]){NULL, "--keygen", argv[optind], NULL});
}

int command_stop(int argc, char **argv)
{
    bool drain = cli_read_flag(argc, argv, "drain");
    cli_expect(argc, 0, 0);
    cli_check(weir_stop(cli_connect(), drain));
    return EXIT_SUCCESS;
}

int command_cap(int argc, char **argv)
{
    cli_next_option(argc, argv, NULL);
    cli_expect(argc, 2, 2);

    int cap;
    if (units_parse_cap(argv[optind + 1], &cap) < 0)
        cli_usage_error("%s", error_detail());

    cli_check(weir_set_cap(cli_connect(), argv[optind], cap));
    return EXIT_SUCCESS;
}

int command_resources(int argc, char **argv)
{
    cli_next_option(argc, argv, NULL);
    cli_expect(argc, 1, 1);
    cli_check(weir_set_resources(cli_connect(), argv[optind]));
    return EXIT_SUCCESS;
}
