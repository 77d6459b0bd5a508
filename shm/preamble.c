#include "shm/preamble.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "shm/task.h"

struct header {
    uint32_t argument_count;
};

static size_t word_count(const char *const *words)
{
    size_t count = 0;
    while (words && words[count])
        count++;
    return count;
}

size_t preamble_size(const weir_task_options *options)
{
    size_t size = 0;
    for (const char *const *word = options->arguments; word && *word; word++)
        size += strlen(*word) + 1;
    return size ? roundup(sizeof(struct header) + size, PAYLOAD_ALIGNMENT) : 0;
}

void preamble_write(unsigned char *preamble, const weir_task_options *options)
{
    struct header header = {.argument_count = word_count(options->arguments)};
    char *next = mempcpy(preamble, &header, sizeof header);
    for (uint32_t i = 0; i < header.argument_count; i++)
        next = stpcpy(next, options->arguments[i]) + 1;
}

char **preamble_command(const char *const *program, const unsigned char *preamble, size_t size)
{
    struct header header = {0};
    size_t text_size = size > sizeof header ? size - sizeof header : 0;
    if (text_size)
        memcpy(&header, preamble, sizeof header);
    if (header.argument_count > text_size)
        return NULL;

    size_t fixed = word_count(program);
    size_t count = fixed + header.argument_count;
    char **words = calloc(1, (count + 1) * sizeof *words + text_size + 1);
    if (!words)
        return NULL;

    char *text = (char *)&words[count + 1];
    const char *end = text + text_size;
    if (text_size)
        memcpy(text, preamble + sizeof header, text_size);

    for (size_t i = 0; i < fixed; i++)
        words[i] = (char *)program[i];
    for (size_t i = fixed; i < count; i++, text += strlen(text) + 1) {
        if (text >= end) {
            free(words);
            return NULL;
        }
        words[i] = text;
    }
    return words;
}
