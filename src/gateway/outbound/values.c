#include "gateway/outbound/values.h"

#include <stdlib.h>
#include <string.h>

#include "base/fault.h"
#include "base/list.h"
#include "gateway/core/gateway.h"
#include "gateway/core/map.h"
#include "shm/task.h"

#define UNUSED_NS (600 * SECOND_NS)
#define LOOK_NS (100 * MILLISECOND_NS)
#define LOOK_EACH_NS (20 * MICROSECOND_NS) // so that many may be kept at little cost

struct sent_value {
    struct list link;
    struct map_entry entry; // by peer and id
    int64_t used_ns;
};

static struct list values = {&values, &values};
static struct map by_id;

void outbound_values_send(const struct peer *peer, weir_task id)
{
    struct sent_value *value = MAP_FIND(&by_id, peer, id, struct sent_value, entry);
    if (!value) {
        weir_result result = {.data = ""};
        task_finished_result(segment, id, &result);
        memcpy(peer_write(peer, &MESSAGE(put_value, id)->base, result.size), result.data,
               result.size);
        gateway_slot()->values_sent += !peer_is_self(peer);
        FAULT_POINT(spill_value_sent);

        value = gateway_allocate(sizeof *value);
        list_append(&values, &value->link);
        map_add(&by_id, &value->entry, peer, id);
    }
    value->used_ns = now_ns;
}

static void forget(struct sent_value *value)
{
    map_remove(&by_id, &value->entry);
    list_remove(&value->link);
    free(value);
}

// Nobody is told when a result is freed.
void outbound_values_step(void)
{
    static int64_t look_ns;
    if (now_ns >= look_ns) {
        look_ns = now_ns + LOOK_NS;
        FOR_EACH_SAFELY(struct sent_value, value, &values, link) {
            look_ns += LOOK_EACH_NS;
            weir_task id = value->entry.number;
            if (task_look_up(segment, id).phase == TASK_FINISHED &&
                now_ns - value->used_ns < UNUSED_NS)
                continue;

            SEND(value->entry.owner, drop_value, .value = id);
            forget(value);
        }
    }
    if (!list_is_empty(&values))
        loop_wake_by(look_ns);
}

void outbound_values_on_lost(const struct peer *peer)
{
    FOR_EACH_SAFELY(struct sent_value, value, &values, link)
        if (value->entry.owner == peer)
            forget(value);
}
