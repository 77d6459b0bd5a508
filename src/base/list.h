// A circular, intrusive list. A zeroed node is in no list.
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct list {
    struct list *next;
    struct list *previous;
};

#define LIST_OWNER(node, type, member) ((type *)((char *)(node)-offsetof(type, member)))

// The body must not unlink `item`.
#define FOR_EACH(type, item, head, member)                                                  \
    for (type * (item) = LIST_OWNER((head)->next, type, member); &(item)->member != (head); \
         (item) = LIST_OWNER((item)->member.next, type, member))

// The body may unlink and free `item`, but no other.
#define FOR_EACH_SAFELY(type, item, head, member)                              \
    for (type * (item) = LIST_OWNER((head)->next, type, member), *item##_next; \
         &(item)->member != (head) &&                                          \
         (item##_next = LIST_OWNER((item)->member.next, type, member));        \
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
