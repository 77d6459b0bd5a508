// weir metrics: in Prometheus's format or as JSON, or served by weir-exporter.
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
        if (letter == 'l')
            address = optarg;
        else
            as_json = true;
    }
    cli_expect(argc, 0, 0);

    if (address && as_json)
        cli_usage_error("--listen serves Prometheus's format, and not --json");
    if (address)
        cli_become("weir-exporter", "libmicrohttpd", (char *[]){NULL, address, NULL});

    if (!as_json) {
        cli_check(prometheus_write(cli_connect(), stdout));
        return EXIT_SUCCESS;
    }

    char *json;
    cli_check(weir_report(cli_connect(), "metrics", &json));
    puts(json);
    free(json);
    return EXIT_SUCCESS;
}
