#include "scheduler/describe.h"

#include <stdlib.h>
#include <string.h>

#include "base/text.h"
#include "scheduler/pool.h"
#include "scheduler/tasks.h"
#include "shm/envelope.h"
#include "shm/preamble.h"
#include "shm/runtime_env.h"

static void describe_command(weir_task id, const struct queue_entry *queue, char *text, size_t size)
{
    struct runtime_env runtime_env;
    if (runtime_env_load(control->runtime_envs.at[queue->runtime_env].fd, &runtime_env) < 0)
        return;

    // A finished task's input may be gone, and with it the arguments.
    const struct task *task = task_at(segment, id);
    uint64_t input_size = task->input_size;
    struct contents contents = {.preamble_size = task->preamble_size};
    contents.preamble = task_input(segment, id, contents.preamble_size, input_size);
    if (contents.preamble && queue->terms.is_inbound)
        envelope_read(contents.preamble + contents.preamble_size, input_size, &contents);

    bool readable = contents.preamble && contents.preamble_size <= ARGUMENTS_SIZE_MAX;
    char **words = preamble_command(runtime_env.program, contents.preamble,
                                    readable ? contents.preamble_size : 0);

    size_t length = 0;
    for (char **word = words; word && *word && length + 2 < size; word++) {
        if (word != words)
            text[length++] = ' ';
        length += strlen(text_escape(text + length, size - length, *word, strlen(*word)));
    }

    free(words);
    runtime_env_free(&runtime_env);
}

void describe_task(weir_task id, struct label *label)
{
    label->class_name[0] = label->work[0] = '\0';
    const struct queue_entry *queue = tasks_queue(id);
    if (!queue)
        return;

    class_id class = control->channels.at[queue->channel].key.class;
    text_copy(label->class_name, sizeof label->class_name, control->classes.at[class].name);
    if (queue->terms.is_command)
        describe_command(id, queue, label->work, sizeof label->work);
    else
        text_copy(label->work, sizeof label->work, queue->terms.function);
}
