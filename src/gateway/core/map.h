// An intrusive hash table, from an owner and a number to a struct. A zeroed one is empty, and costs
// only the pages that it has used. Of entries with the same key, the newest is found.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct map_entry {
    struct map_entry *next;
    const void *owner;
    uint64_t number;
};

struct map {
    struct map_entry *buckets[65521]; // a prime, since many numbers differ only in high bits
};

static inline struct map_entry **map_bucket(struct map *map, const void *owner, uint64_t number)
{
    return &map->buckets[((uintptr_t)owner + number) % (sizeof map->buckets / sizeof(void *))];
}

static inline void map_add(struct map *map, struct map_entry *entry, const void *owner,
                           uint64_t number)
{
    struct map_entry **bucket = map_bucket(map, owner, number);
    *entry = (struct map_entry){*bucket, owner, number};
    *bucket = entry;
}

// Does nothing if the entry is not there.
static inline void map_remove(struct map *map, const struct map_entry *entry)
{
    struct map_entry **link = map_bucket(map, entry->owner, entry->number);
    while (*link && *link != entry)
        link = &(*link)->next;
    if (*link)
        *link = entry->next;
}

static inline void *map_find(struct map *map, const void *owner, uint64_t number, size_t offset)
{
    struct map_entry *entry = *map_bucket(map, owner, number);
    while (entry && (entry->owner != owner || entry->number != number))
        entry = entry->next;
    return entry ? (char *)entry - offset : NULL;
}

// The struct whose `member` has the key, or NULL.
#define MAP_FIND(map, owner, number, type, member) \
    ((type *)map_find(map, owner, number, offsetof(type, member)))
