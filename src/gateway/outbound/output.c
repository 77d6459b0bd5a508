#include "gateway/outbound/output.h"

#include <string.h>

#include "gateway/core/gateway.h"
#include "shm/block.h"

// The task itself notes each block that is tried, in case the gateway dies.
static int take_block(queue_id queue, weir_task id, size_t size, unsigned char **bytes)
{
    _Atomic block_id *intent = (_Atomic block_id *)&task_at(segment, id)->output_block;
    struct request request = {
        .kind = REQUEST_GROW, .subject = id, .number = block_size_class(size)};

    // Even if the scheduler finds no more memory, a block may have been freed meanwhile.
    int error = 0;
    for (;;) {
        block_id block = block_take(segment, control->queues.at[queue].client, request.number,
                                    BLOCK_FOR_RESULT, id, intent);
        *bytes = block ? block_bytes(segment, block, id, size) : NULL;
        if (block)
            return *bytes ? 0 : WEIR_ESTALE;
        if (error) {
            *intent = 0;
            return error;
        }
        error = gateway_ask(&request, NULL, NULL);
    }
}

// The input stays whole, since a retry follows if the gateway dies here.
int output_write(queue_id queue, weir_task id, int code, const void *data, size_t size,
                 enum output_kind kind)
{
    struct task *task = task_at(segment, id);
    size_t input_size = task->input_block ? 0 : task->preamble_size + task->input_size;
    size_t offset = roundup(MIN(input_size, TASK_INLINE_SIZE), PAYLOAD_ALIGNMENT);
    bool is_inline = size <= TASK_INLINE_SIZE - offset;

    task_clear_output(task);
    task->code = code;
    unsigned char *output = task->bytes + offset;
    int error = is_inline ? 0 : take_block(queue, id, size, &output);
    if (error)
        return error;

    memcpy(output, data, size);
    task->output_size = size;
    task->output_offset = is_inline ? offset : 0;
    task->output_kind = kind;
    return 0;
}
