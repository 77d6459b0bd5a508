// A list of small ids, linked through an array that has a place for each. 0 ends a list, so one
// that is zeroed is empty. The newest comes first.
#pragma once

#include <stdint.h>

struct id_link {
    uint16_t next;
    uint16_t previous;
};

static inline void id_list_add(uint16_t *first, struct id_link *links, uint16_t id)
{
    links[id] = (struct id_link){.next = *first};
    links[*first].previous = id;
    *first = id;
}

static inline void id_list_remove(uint16_t *first, struct id_link *links, uint16_t id)
{
    struct id_link link = links[id];
    *(link.previous ? &links[link.previous].next : first) = link.next;
    links[link.next].previous = link.previous;
}

// `next` gives the id after one. The body may remove `id`, but no other.
#define FOR_EACH_ID(id, first, next) \
    for (uint16_t id = (first), id##_next; (id) && (id##_next = next(id), 1); (id) = id##_next)
