#include "shm/preamble.h"

#include <stdlib.h>
#include <string.h>

#include "base/macros.h"
#include "base/text.h"
#include "shm/task.h"

struct header {
    uint32_t dependency_count;
    uint32_t argument_count;
};

size_t preamble_size(const weir_task_options *options)
{
    size_t size = options->after_count * sizeof(weir_task);
    for (const char *const *word = options->arguments; word && *word; word++)
        size += strlen(*word) + 1;
    return size ? roundup(sizeof(struct header) + size, PAYLOAD_ALIGNMENT) : 0;
}

void preamble_write(unsigned char *preamble, const weir_task_options *options)
{
    struct header header = {options->after_count, text_count(options->arguments)};
    char *next = mempcpy(preamble, &header, sizeof header);
    if (options->after_count > 0)
        next = mempcpy(next, options->after, options->after_count * sizeof(weir_task));
    for (uint32_t i = 0; i < header.argument_count; i++)
        next = stpcpy(next, options->arguments[i]) + 1;
}

// Returns the size of the arguments and the padding, or -1.
static ptrdiff_t read_header(const unsigned char *preamble, size_t size, struct header *header)
{
    *header = (struct header){0};
    if (size < sizeof *header)
        return 0;

    memcpy(header, preamble, sizeof *header);
    ptrdiff_t left =
        (ptrdiff_t)(size - sizeof *header - header->dependency_count * sizeof(weir_task));
    return header->dependency_count <= DEPENDENCIES_MAX && left >= header->argument_count ? left
                                                                                          : -1;
}

size_t preamble_dependency_count(const unsigned char *preamble, size_t size)
{
    struct header header;
    return read_header(preamble, size, &header) < 0 ? 0 : header.dependency_count;
}

weir_task preamble_dependency(const unsigned char *preamble, size_t index)
{
    weir_task id;
    memcpy(&id, preamble + sizeof(struct header) + index * sizeof id, sizeof id);
    return id;
}

char **preamble_command(const char *const *program, const unsigned char *preamble, size_t size)
{
    struct header header;
    ptrdiff_t text_size = read_header(preamble, size, &header);
    if (text_size < 0)
        return NULL;

    size_t fixed = text_count(program);
    size_t count = fixed + header.argument_count;
    char **words = calloc(1, (count + 1) * sizeof *words + text_size + 1);
    if (!words)
        return NULL;

    char *text = (char *)&words[count + 1];
    const char *end = text + text_size;
    if (text_size)
        memcpy(text, preamble + size - text_size, text_size);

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
