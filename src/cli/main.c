// Choosing a subcommand, and what all of them share.
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/error.h"
#include "base/install.h"
#include "base/limits.h"
#include "base/text.h"
#include "base/units.h"
#include "cli/cli.h"
#include "cli/fetch.h"

enum { OPTIONS_MAX = 32, OPTION_POOL = 1000 };

static const struct command {
    const char *name;
    int (*run)(int argc, char **argv);
    const char *arguments;
    const char *summary;
    const char *example;
} commands[] = {
#define COMMAND_ENTRY(name, ...) {#name, command_##name, __VA_ARGS__},
    COMMAND_MAP(COMMAND_ENTRY)};

static const struct command *present;
static const char *pool_name;
static weir_pool *pool;

const char *cli_colour(FILE *stream, const char *sequence)
{
    bool is_wanted = !*(getenv("NO_COLOR") ?: "") && strcmp(getenv("TERM") ?: "dumb", "dumb") != 0;
    return is_wanted && isatty(fileno(stream)) ? sequence : "";
}

static void warn(const char *format, va_list arguments)
{
    char text[2 * MESSAGE_SIZE];
    char escaped[4 * sizeof text];
    vsnprintf(text, sizeof text, format, arguments);
    fprintf(stderr, "%sweir:%s %s\n", cli_colour(stderr, COLOUR_RED),
            cli_colour(stderr, COLOUR_OFF),
            text_escape(escaped, sizeof escaped, text, strlen(text)));
}

void cli_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn(format, arguments);
    va_end(arguments);
}

// The lower statuses of `weir run` belong to its command.
static _Noreturn void fail(int status)
{
    exit(present && present->run == command_run ? EXIT_WEIR_FAILED : status);
}

void cli_usage_error(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    warn(format, arguments);
    va_end(arguments);
    fail(EXIT_USAGE);
}

void cli_check(int result)
{
    if (result >= 0)
        return;

    cli_warn("%s", weir_error_detail());
    fail(result == WEIR_EINVAL ? EXIT_USAGE : EXIT_FAILURE);
}

static bool takes_task_options(void)
{
    return strstr(present->arguments, "TASK OPTIONS") != NULL;
}

static _Noreturn void print_command_help(void)
{
    printf("usage: weir %s [--pool NAME] %s\n\n%c%s.\n\n", present->name, present->arguments,
           present->summary[0] - 'a' + 'A', present->summary + 1);
    fputs(present->run == command_map ? map_help : "", stdout);
    fputs(present->run == command_autoscale ? autoscale_help : "", stdout);
    if (takes_task_options())
        printf("%s%s\n", task_options_help, present->run == command_run ? gang_options_help : "");
    printf("Example: weir %s %s\n", present->name, present->example);
    exit(EXIT_SUCCESS);
}

int cli_next_option(int argc, char **argv, const struct option *options)
{
    struct option all[OPTIONS_MAX] = {
        {"pool", required_argument, NULL, OPTION_POOL},
        {"help", no_argument, NULL, 'h'},
    };
    for (size_t i = 0; options && options[i].name; i++)
        all[2 + i] = options[i];

    // What follows a command's name is the command's own, and a negative number is no option.
    const char *last = argv[argc - 1];
    if (!takes_task_options() && last[0] == '-' && last[1] >= '0' && last[1] <= '9')
        argc--;

    int letter;
    while ((letter = getopt_long(argc, argv,
                                 present->run == command_map ? "+h0kj:P:"
                                 : takes_task_options()      ? "+h"
                                                             : "h",
                                 all, NULL)) == OPTION_POOL)
        pool_name = optarg;

    if (letter == 'h')
        print_command_help();
    if (letter != '?')
        return letter;

    struct suggestion suggestion = {.word = argv[optind - 1] + strspn(argv[optind - 1], "-")};
    for (size_t i = 0; all[i].name; i++)
        text_suggest(&suggestion, all[i].name);
    if (suggestion.best && suggestion.distance > 0)
        cli_usage_error("did you mean --%s? See `weir %s --help`", suggestion.best, present->name);
    cli_usage_error("see `weir %s --help`", present->name);
}

bool cli_read_flag(int argc, char **argv, const char *flag)
{
    bool given = false;
    while (cli_next_option(argc, argv, (struct option[]){{flag, no_argument, NULL, 'f'}, {0}}) !=
           -1)
        given = true;
    return given;
}

void cli_expect(int argc, int min, int max)
{
    if (argc - optind < min || argc - optind > max)
        cli_usage_error("usage: weir %s [--pool NAME] %s", present->name, present->arguments);
}

weir_task cli_task_id(const char *text)
{
    int64_t id;
    if (units_parse_integer(text, 1, INT64_MAX, &id) < 0)
        cli_usage_error("\"%s\" is not a task's id, as `weir submit` prints it", text);
    return id;
}

int64_t cli_duration(const char *option)
{
    int64_t duration_ns;
    if (units_parse_duration(optarg, &duration_ns) < 0)
        cli_usage_error("--%s: %s", option, error_detail());
    return duration_ns;
}

void cli_become(const char *program, const char *libraries, char **argv)
{
    char path[PATH_MAX];
    argv[0] = install_path(weir_strerror(0), program, path);
    if (pool_name)
        setenv("WEIR_POOL", pool_name, true);

    execv(path, argv);
    if (errno == ENOENT && libraries)
        cli_warn("this Weir was built without %s, which this needs", libraries);
    else
        cli_warn("cannot run %s: %s", path, strerror(errno));
    exit(EXIT_FAILURE);
}

weir_pool *cli_connect(void)
{
    cli_check(weir_connect(pool_name, &pool));
    return pool;
}

json_t *cli_report(weir_pool *from, const char *subject)
{
    json_t *report;
    cli_check(fetch_report(from, subject, &report));
    return report;
}

void cli_quote(FILE *stream, const char *text)
{
    bool is_plain =
        *text &&
        !text[strspn(text,
                     "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@")];
    fputs(is_plain ? "" : "'", stream);
    for (; *text; text++)
        fputs(*text == '\'' ? "'\\''" : (char[]){*text, '\0'}, stream);
    fputs(is_plain ? "" : "'", stream);
}

static void print_help(FILE *stream)
{
    fputs("usage: weir COMMAND [--pool NAME] ...\n\n"
          "Weir runs tasks in a pool of worker processes, under caps and within resources.\n\n",
          stream);
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i].name, commands[i].summary);
    fputs("\nThe exit status is 0 for success, 1 for failure and 2 for a mistake on the command "
          "line.\n"
          "`weir run` exits as its command did; or 124 if that timed out, 125 if Weir failed, 126 "
          "if it\n"
          "cannot be run and 127 if it was not found.\n",
          stream);
    fputs("\n`weir COMMAND --help` says more. `weir --version` prints the version.\n", stream);
}

static const struct command *find_command(const char *name)
{
    struct suggestion suggestion = {.word = name};
    for (size_t i = 0; i < COUNT_OF(commands); i++) {
        if (strcmp(name, commands[i].name) == 0)
            return &commands[i];
        text_suggest(&suggestion, commands[i].name);
    }

    if (suggestion.best)
        cli_usage_error("there is no command \"%s\"; did you mean %s?", name, suggestion.best);
    cli_usage_error("there is no command \"%s\"; `weir --help` lists them", name);
}

// `weir --pool NAME COMMAND` means `weir COMMAND --pool NAME`.
static void bring_command_forward(int argc, char **argv)
{
    int place = strcmp(argv[1], "--pool") == 0 ? 3 : strncmp(argv[1], "--pool=", 7) == 0 ? 2 : 1;
    for (; place > 1 && place < argc; place--) {
        char *command = argv[place];
        argv[place] = argv[place - 1];
        argv[place - 1] = command;
    }
}

int main(int argc, char **argv)
{
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0)
            open("/dev/null", O_RDWR);

    if (argc < 2) {
        print_help(stderr);
        return EXIT_USAGE;
    }
    if (strcmp(argv[1], "--version") == 0)
        return puts("weir " WEIR_VERSION) < 0;
    if (argc == 3 && strcmp(argv[1], "help") == 0) {
        argv[1] = argv[2];
        argv[2] = "--help";
    }
    if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
        strcmp(argv[1], "help") == 0) {
        print_help(stdout);
        return EXIT_SUCCESS;
    }

    bring_command_forward(argc, argv);
    present = find_command(argv[1]);
    argv[1] = "weir";

    int status = present->run(argc - 1, argv + 1);
    if (fflush(stdout) != 0) {
        cli_warn("cannot write the output: %s", strerror(errno));
        fail(EXIT_FAILURE);
    }

    weir_disconnect(pool);
    return status;
}
