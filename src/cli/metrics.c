// weir metrics.
#include <stdlib.h>

#include "cli/commands.h"
#include "cli/prometheus.h"

int command_metrics(int argc, char **argv)
{
    static const struct option options[] = {
        {"listen", required_argument, NULL, 'l'}, {"json", no_argument, NULL, 'j'}, {0}};
    char *address = NULL;
    bool as_json = false;
    for (int letter; (letter = cli_next_option(argc, argv, options)) != -1;) {
        address = letter == 'l' ? optarg : address;
        as_json |= letter == 'j';
    }
    cli_expect(argc, 0, 0);

    if (address && as_json)
        cli_usage_error("--listen serves Prometheus's format, and not --json");
    if (address)
        cli_become("weir-exporter", "libmicrohttpd", (char *[]){NULL, address, NULL});

    char *json = NULL;
    cli_check(as_json ? weir_report(cli_connect(), "metrics", &json)
                      : prometheus_write(cli_connect(), stdout));
    if (json)
        puts(json);
    free(json);
    return EXIT_SUCCESS;
}
