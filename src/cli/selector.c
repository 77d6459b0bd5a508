#include "cli/selector.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"
#include "cli/cli.h"

const char selector_help[] =
    "A SELECTOR is ids, or --all; and --class and --state narrow it, or stand alone.\n\n"
    "  ID, FIRST..LAST   a task, or those in a range; either may be left out\n"
    "  --all             every task that has finished\n"
    "  --class NAME      those of this class\n"
    "  --state STATE     those that ended so: failed, cancelled, timed-out...; may be a list\n";

static const char *const statuses[] = {
#define STATUS_TEXT(name, code, text) [code] = (text),
    WEIR_STATUS_MAP(STATUS_TEXT)};

static unsigned read_state(char *word)
{
    for (char *letter = word; *letter; letter++)
        *letter = *letter == '-' || *letter == '_' ? ' ' : (char)tolower((unsigned char)*letter);

    struct suggestion suggestion = {.word = word};
    for (size_t status = 1; status < COUNT_OF(statuses); status++) {
        if (strcmp(word, statuses[status]) == 0)
            return 1U << status;
        text_suggest(&suggestion, statuses[status]);
    }

    if (suggestion.best)
        cli_usage_error("--state: no task ends as \"%s\"; did you mean %s?", word, suggestion.best);
    cli_usage_error(
        "--state: no task ends as \"%s\", and only those that have ended can be selected", word);
}

static void read_states(struct selector *selector)
{
    char list[256];
    text_copy(list, sizeof list, optarg);
    for (char *rest = list; rest;)
        selector->states |= read_state(text_trim(strsep(&rest, ",")));
}

static void read_range(struct selector *selector, const char *word)
{
    const char *dots = strstr(word, "..");
    char first[64];
    text_copy(first, dots ? MIN(sizeof first, (size_t)(dots - word) + 1) : sizeof first, word);

    struct id_range range = {.first = dots == word && dots[2] ? 1 : cli_task_id(first)};
    range.last = !dots ? range.first : dots[2] ? cli_task_id(dots + 2) : INT64_MAX;
    if (range.last < range.first)
        cli_usage_error("the range %s ends before it begins", word);
    if (!dots)
        selector->named[selector->named_count++] = range.first;
    selector->ranges[selector->range_count++] = range;
}

static int compare_firsts(const void *one, const void *other)
{
    return COMPARE_NUMBERS(((const struct id_range *)one)->first,
                           ((const struct id_range *)other)->first);
}

static void merge_ranges(struct selector *selector)
{
    struct id_range *ranges = selector->ranges;
    qsort(ranges, selector->range_count, sizeof *ranges, compare_firsts);

    size_t last = 0;
    for (size_t i = 1; i < selector->range_count; i++) {
        if (ranges[i].first <= ranges[last].last)
            ranges[last].last = MAX(ranges[last].last, ranges[i].last);
        else
            ranges[++last] = ranges[i];
    }
    selector->range_count = last + 1;
}

const struct selector *selector_read(int argc, char **argv)
{
    static const struct option options[] = {
        {"all", no_argument, NULL, 'a'},
        {"class", required_argument, NULL, 'c'},
        {"state", required_argument, NULL, 's'},
        {0},
    };

    static struct selector selector;
    bool is_all = false;
    for (int letter; (letter = cli_next_option(argc, argv, options)) != -1;) {
        is_all |= letter == 'a';
        selector.class_name = letter == 'c' ? optarg : selector.class_name;
        if (letter == 's')
            read_states(&selector);
    }
    if (is_all && optind < argc)
        cli_usage_error("give either ids or --all");
    cli_expect(argc, is_all || selector.class_name || selector.states ? 0 : 1, argc);

    selector.ranges = cli_must_have(calloc(argc, sizeof *selector.ranges));
    selector.named = cli_must_have(calloc(argc, sizeof *selector.named));
    for (int i = optind; i < argc; i++)
        read_range(&selector, argv[i]);
    if (selector.range_count == 0)
        read_range(&selector, "1..");

    merge_ranges(&selector);
    return &selector;
}

static int compare_with_range(const void *id, const void *item)
{
    const struct id_range *range = item;
    return *(const weir_task *)id < range->first ? -1 : *(const weir_task *)id > range->last;
}

bool selector_has_id(const struct selector *selector, weir_task id)
{
    return bsearch(&id, selector->ranges, selector->range_count, sizeof *selector->ranges,
                   compare_with_range) != NULL;
}

bool selector_matches(const struct selector *selector, const char *class_name, const char *status)
{
    bool has_state = selector->states == 0;
    for (size_t i = 1; i < COUNT_OF(statuses); i++)
        has_state |= (selector->states >> i & 1) && strcmp(statuses[i], status) == 0;
    return has_state && (!selector->class_name || strcmp(selector->class_name, class_name) == 0);
}
