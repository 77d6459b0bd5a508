#include "scheduler/config/file.h"

#include <ini.h>
#include <string.h>

#include "base/error.h"
#include "base/text.h"

enum { LINE_SIZE = 2048 };

struct reading {
    struct settings *settings;
    FILE *file;
    int line_number;
    int error;
    char section[LINE_SIZE]; // inih cuts its own copy short
};

static char *unquote(char *text)
{
    size_t length = strlen(text);
    if (length < 2 || !strchr("\"'", text[0]) || text[length - 1] != text[0])
        return text;

    text[length - 1] = '\0';
    return text + 1;
}

// Like fgets(), but a line may end in LF, CR or both, and comes without its ending. Returns its
// length, which is `size` if it does not fit or holds a NUL; or -1 at the end of the file.
static int read_line(FILE *file, char *line, int size)
{
    int length = 0;
    int byte;
    while ((byte = getc(file)) != EOF && byte != '\n' && byte != '\r') {
        if (byte == '\0' || length == size - 1)
            return size;
        line[length++] = (char)byte;
    }

    if (byte == '\r' && (byte = getc(file)) != '\n')
        ungetc(byte, file);
    line[length] = '\0';
    return byte == EOF && length == 0 ? -1 : length;
}

static char *next_line(char *line, int size, void *context)
{
    struct reading *reading = context;
    int length = reading->error ? -1 : read_line(reading->file, line, size);
    if (length < 0)
        return NULL;

    reading->line_number++;
    if (length == size || (!text_is_utf8(line) && *line != '#' && *line != ';')) {
        reading->error = error_set(
            WEIR_EINVAL, "this is not a line of UTF-8 text, of at most %d bytes", size - 1);
        return NULL;
    }

    // To inih an indented line would be more of the value above it.
    const char *trimmed = text_trim(line);
    memmove(line, trimmed, strlen(trimmed) + 1);

    const char *end = strrchr(line, ']');
    if (*line == '[' && end) {
        snprintf(reading->section, sizeof reading->section, "%.*s", (int)(end - line - 1),
                 line + 1);
        *line = '\0';
    }
    return line;
}

static int set(struct reading *reading, const char *name, char *value)
{
    char copy[LINE_SIZE];
    char key[2 * LINE_SIZE + 8];
    text_copy(copy, sizeof copy, reading->section);
    char *section = text_trim(copy);

    if (!*section || strcasecmp(section, "pool") == 0)
        return settings_set(reading->settings, name, value);

    if (strcasecmp(section, "resources") == 0) {
        snprintf(key, sizeof key, "%s=%s", name, value);
        return settings_set(reading->settings, "resources", key);
    }

    if (strncasecmp(section, "class", 5) == 0 && section[5] && strchr(" \t.", section[5])) {
        snprintf(key, sizeof key, "class.%s.%s", unquote(text_trim(section + 6)), name);
        return settings_set(reading->settings, key, value);
    }
    return error_set(WEIR_EINVAL,
                     "[%.100s] is not a section; there are [pool], [resources] and [class NAME]",
                     section);
}

static int on_value(void *context, const char *section, const char *name, const char *value)
{
    (void)section;

    char copy[LINE_SIZE];
    struct reading *reading = context;
    text_copy(copy, sizeof copy, value);
    reading->error = set(reading, name, unquote(text_trim(copy)));
    return !reading->error;
}

int config_read(struct settings *settings, FILE *file, const char *path)
{
    ini_max_line = LINE_SIZE;
    ini_inline_comment_prefixes = ";#";
    ini_stop_on_first_error = true;

    struct reading reading = {.settings = settings, .file = file};
    if (ini_parse_stream(next_line, &reading, on_value, &reading) != 0 && !reading.error)
        reading.error = error_set(WEIR_EINVAL, "expected KEY = VALUE, a [section] or a # comment");
    if (ferror(file))
        return error_system("cannot read %s", path);
    if (reading.error)
        return error_set(reading.error, "%s, line %d: %s", path, reading.line_number,
                         error_detail());
    return 0;
}
