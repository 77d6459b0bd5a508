#include "scheduler/tasks/label.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "scheduler/state/channels.h"
#include "scheduler/state/classes.h"
#include "scheduler/state/runtime_envs.h"
#include "scheduler/tasks/lookup.h"
#include "shm/block.h"
#include "shm/preamble.h"

static void describe_command(const struct queue_entry *queue, const struct contents *contents,
                             char *text, size_t size)
{
    const struct runtime_env *runtime_env = runtime_envs_read(queue->runtime_env);
    bool readable = contents->preamble && contents->preamble_size <= ARGUMENTS_SIZE_MAX;
    char **words = runtime_env ? preamble_command(runtime_env->program, contents->preamble,
                                                  readable ? contents->preamble_size : 0)
                               : NULL;
    text_join(text, size, (const char *const *)words);
    free(words);
}

void label_compose(const struct queue_entry *queue, const struct contents *contents,
                   struct label *label)
{
    const struct class_entry *class = classes_at(channels_key(queue->channel)->class);
    text_copy(label->class_name, sizeof label->class_name, class->name);
    preamble_name(contents->preamble, contents->preamble ? contents->preamble_size : 0,
                  label->name);
    if (queue->terms.is_command)
        describe_command(queue, contents, label->work, sizeof label->work);
    else
        text_copy(label->work, sizeof label->work, queue->terms.function);
}

void label_describe(weir_task id, struct label *label)
{
    label->class_name[0] = label->name[0] = label->work[0] = '\0';
    const struct queue_entry *queue = lookup_queue(id);
    if (!queue)
        return;

    // A finished task's input may be gone, and with it the arguments.
    const struct task *task = task_at(segment, id);
    uint64_t input_size = task->input_size;
    struct contents contents = {.preamble_size = task->preamble_size};
    contents.preamble = task_input(segment, id, contents.preamble_size, input_size);
    if (contents.preamble && queue->terms.is_inbound)
        envelope_read(contents.preamble + contents.preamble_size, input_size, &contents);
    label_compose(queue, &contents, label);
}

size_t label_store(unsigned char *bytes, const struct label *label)
{
    if (bytes)
        stpcpy(stpcpy((char *)bytes, label->class_name) + 1, label->work);
    return strlen(label->class_name) + strlen(label->work) + 2;
}

void label_load(weir_task id, struct label *label)
{
    *label = (struct label){0};

    const struct task *task = task_at(segment, id);
    block_id block = task->input_block;
    uint32_t preamble_size = task->preamble_size;
    uint64_t start = preamble_size + task->input_size;
    const char *bytes = (const char *)block_bytes(segment, block, id, start);
    if (!bytes || start < preamble_size)
        return;

    preamble_name((const unsigned char *)bytes, preamble_size, label->name);
    unsigned size_class = segment->control->slabs.at[block_unit(block)].size_class;
    uint64_t room = block_class_size(size_class) - start;
    size_t length = strnlen(bytes + start, MIN(room, sizeof label->class_name - 1));
    memcpy(label->class_name, bytes + start, length);
    if (length < room)
        memccpy(label->work, bytes + start + length + 1, '\0',
                MIN(room - length - 1, sizeof label->work - 1));
}
