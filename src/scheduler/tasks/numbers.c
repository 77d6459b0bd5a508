#include "scheduler/tasks/numbers.h"

#include <stdlib.h>

#include "scheduler/sys/ambient.h"

// Numbers come one after another, so their low bits spread them evenly.
enum { BUCKETS = 1 << 21 };

static cell_id *buckets;
static struct node {
    weir_task number;
    cell_id next;
} * nodes; // by cell

bool numbers_start(void)
{
    buckets = calloc(BUCKETS, sizeof *buckets);
    nodes = calloc(segment->cell_count, sizeof *nodes);
    return buckets && nodes;
}

// What points to its node; or the end of its chain.
static cell_id *link_to(weir_task number)
{
    cell_id *link = &buckets[number % BUCKETS];
    while (*link && nodes[*link].number != number)
        link = &nodes[*link].next;
    return link;
}

void numbers_add(weir_task id)
{
    const struct journal_entry *entry = task_journal_entry(segment, id);
    weir_task number = entry ? entry->number : 0;
    cell_id *link = link_to(number);
    if (number && !*link) {
        nodes[task_cell(id)] = (struct node){number, 0};
        *link = task_cell(id);
    }
}

void numbers_remove(weir_task id)
{
    struct node *node = &nodes[task_cell(id)];
    if (node->number) {
        *link_to(node->number) = node->next;
        node->number = 0;
    }
}

weir_task numbers_find(weir_task number)
{
    cell_id cell = *link_to(number);
    return cell ? task_in_cell(segment, cell) : 0;
}
