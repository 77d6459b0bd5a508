// A circular, intrusive list. A zeroed node is in no list.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next;
    struct list *previous;
};

#define LIST_OWNER(node, type, member) ((type *)((char *)(node)-offsetof(type, member)))

// What holds the node after `node`; NULL if that is the head, which nothing holds.
static inline void *list_after(const struct list *head, const struct list *node, size_t offset)
{
    return node->next == head ? NULL : (char *)node->next - offset;
}

// The body must not unlink `item`.
#define FOR_EACH(type, item, head, member)                                       \
    for (type * (item) = list_after(head, head, offsetof(type, member)); (item); \
         (item) = list_after(head, &(item)->member, offsetof(type, member)))

// The body may unlink and free `item`, but no other.
#define FOR_EACH_SAFELY(type, item, head, member)                                         \
    for (type * (item) = list_after(head, head, offsetof(type, member)), *item##_next;    \
         (item) &&                                                                        \
         (item##_next = list_after(head, &(item)->member, offsetof(type, member)), true); \
         (item) = item##_next)

static inline void list_init(struct list *head)
{
    head->next = head->previous = head;
}

static inline bool list_is_empty(const struct list *head)
{
    return head->next == head;
}

static inline void list_append(struct list *head, struct list *node)
{
    *node = (struct list){.next = head, .previous = head->previous};
    head->previous->next = node;
    head->previous = node;
}

static inline void list_remove(struct list *node)
{
    if (!node->next)
        return;

    node->previous->next = node->next;
    node->next->previous = node->previous;
    *node = (struct list){0};
}
