#include "cli/items.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/text.h"
#include "cli/cli.h"

#define ITEM_SIZE_MAX (128 * KIB) // with its NUL; Linux takes no longer argument
#define READ_SIZE (64 * KIB)
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static char bytes[16 * MIB];
static size_t start;
static size_t end;
static char separator;
static bool has_ended;
static bool is_skipping; // the rest of an item that is too long
static uint64_t read_size;
static uint64_t file_size;
static uint64_t seen_count;
static uint64_t skipped_count;

void items_open(bool is_null_separated)
{
    struct stat status;
    separator = is_null_separated ? '\0' : '\n';
    if (fstat(STDIN_FILENO, &status) == 0 && S_ISREG(status.st_mode))
        file_size = MAX(status.st_size - lseek(STDIN_FILENO, 0, SEEK_CUR), 0);
}

static void take_in(size_t size)
{
    const char *next = bytes + end;
    end += size;
    read_size += size;
    for (; (next = memchr(next, separator, bytes + end - next)); next++)
        seen_count++;
}

void items_read(bool waits)
{
    if (start > sizeof bytes / 2 || start == end) {
        memmove(bytes, bytes + start, end - start);
        end -= start;
        start = 0;
    }

    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    while (!has_ended && end + READ_SIZE < sizeof bytes && poll(&input, 1, waits ? -1 : 0) > 0) {
        waits = false;
        ssize_t size = read(STDIN_FILENO, bytes + end, READ_SIZE);
        if (size < 0 && errno != EAGAIN && errno != EINTR) {
            cli_warn("cannot read the input: %s", strerror(errno));
            exit(EXIT_FAILURE);
        }

        // The last item need not have an ending.
        has_ended = size == 0;
        bool lacks_ending = has_ended && end > start && bytes[end - 1] != separator;
        if (lacks_ending)
            bytes[end] = separator;
        take_in(lacks_ending ? 1 : MAX(size, 0));
    }
}

// Returns whether anything is left of the line.
static bool tidy_line(struct item *item, char *line, size_t length)
{
    static bool has_begun;
    if (length > 0 && line[length - 1] == '\r')
        line[--length] = '\0';
    if (strlen(line) < length)
        item->problem = "the line holds a NUL; use -0 for such input, and UTF-8 rather than UTF-16";
    if (!has_begun && text_starts_with(line, BYTE_ORDER_MARK))
        item->text += strlen(BYTE_ORDER_MARK);

    has_begun = true;
    return *item->text || item->problem;
}

bool items_next(struct item *item)
{
    for (;;) {
        char *text = bytes + start;
        char *ending = memchr(text, separator, end - start);
        size_t length = ending ? (size_t)(ending - text) : end - start;
        if (!ending && length < ITEM_SIZE_MAX)
            return false;

        bool was_skipping = is_skipping;
        is_skipping = !ending;
        start += length + !is_skipping;
        text[MIN(length, ITEM_SIZE_MAX - 1)] = '\0';
        *item = (struct item){.text = text};
        if (length >= ITEM_SIZE_MAX)
            item->problem = "it is over the limit of 128KiB for one argument";

        if (!was_skipping && (item->problem || separator == '\0' || tidy_line(item, text, length)))
            return true;
        skipped_count += !was_skipping;
    }
}

bool items_are_all_read(void)
{
    return has_ended;
}

uint64_t items_total(void)
{
    uint64_t count = seen_count - skipped_count;
    if (has_ended)
        return count;
    return read_size ? (uint64_t)((double)count * (double)file_size / (double)read_size) : 0;
}
