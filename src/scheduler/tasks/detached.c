#include "scheduler/tasks/detached.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/fault.h"
#include "base/file.h"
#include "scheduler/state/clients.h"
#include "scheduler/state/journal.h"
#include "scheduler/state/phase.h"
#include "scheduler/state/queues.h"
#include "scheduler/tasks/lookup.h"
#include "scheduler/tasks/numbers.h"
#include "scheduler/tasks/pool_tasks.h"
#include "scheduler/tasks/retention.h"
#include "scheduler/tasks/transitions.h"
#include "shm/journal_slot.h"

static int error_of_journal(void)
{
    char detail[MESSAGE_SIZE];
    journal_slot_read_error(segment, detail);
    return error_set(WEIR_ESYSTEM, "%s", detail);
}

static int draft_copy(const struct queue_entry *original, weir_task draft, weir_task *id)
{
    const struct task *source = task_at(segment, draft);
    struct contents contents = {.preamble_size = source->preamble_size,
                                .input_size = source->input_size};
    contents.preamble = task_input(segment, draft, contents.preamble_size, contents.input_size);
    if (!contents.preamble)
        return error_set(WEIR_EINVAL, "the draft is garbled");
    contents.input = contents.preamble + contents.preamble_size;

    struct pool_queue_choice choice;
    int error = pool_queues_choose(original, &choice);
    if (error)
        return error;

    error = pool_tasks_draft(&choice, &contents, id);
    if (error) {
        pool_queues_close_if_unused(choice.queue);
        return error_is_lack_of_room(error) ? WEIR_EFULL : error;
    }

    task_at(segment, *id)->tag = source->tag;
    task_at(segment, *id)->submitted_ns = clock_now_ns();
    return 0;
}

static void give_number(weir_task id, weir_task follows)
{
    struct journal_entry *entry =
        pool_tasks_number(id, journal_next_number(), journal_next_place());
    entry->follows = follows;
    atomic_store_explicit(&entry->mark, JOURNAL_CHANGED, memory_order_relaxed);
}

static int copy(client_id client, weir_task draft, weir_task follows, weir_task *id)
{
    const struct queue_entry *original = lookup_queue(draft);
    if (!original || original->client != client || !original->terms.detached ||
        lookup_state(draft).phase != TASK_DRAFT)
        return error_set(WEIR_EINVAL, "the draft is not from a detached queue");

    // The last scheduler may have got this far.
    struct detaching *detaching = &task_annex(segment, draft)->detaching;
    *id = detaching->copy;
    if (!detaching->public_id && lookup_state(*id).phase <= TASK_DRAFT) {
        int error = draft_copy(original, draft, id);
        if (error)
            return error;

        if (journal_now()->is_on)
            give_number(*id, follows);
        atomic_store_explicit(&detaching->copy, *id, memory_order_relaxed);
        FAULT_POINT(detached_stamped);
        pool_tasks_enter(*id, (union task_state){.phase = TASK_HELD});
        FAULT_POINT(detached_entered);
    }

    if (!detaching->public_id)
        atomic_store_explicit(&detaching->public_id, task_public_id(segment, *id),
                              memory_order_release);
    return 0;
}

static int check_accepting(weir_task draft)
{
    // What the last scheduler accepted of this request stands.
    if (lookup_state(draft).phase == TASK_DRAFT && task_annex(segment, draft)->detaching.copy)
        return 0;
    if (phase_now() == POOL_ENDED)
        return error_set(WEIR_ECLOSED, "the pool \"%s\" has ended", setup->folder.pool);
    return journal_now()->is_on && segment->shared->journal_slot.is_failing ? error_of_journal()
                                                                            : 0;
}

int detached_submit(client_id client, const struct request *request, uint64_t *count)
{
    const struct answer *earlier = clients_recall(client, request->serial);
    *count = earlier ? earlier->value : 0;
    if (earlier)
        return 0;

    static weir_task copies[DETACHED_AT_ONCE_MAX];
    weir_task draft = request->subject;
    weir_task follows = request->number;
    int error = draft ? check_accepting(draft) : error_set(WEIR_EINVAL, "there is no draft");
    while (!error && draft && *count < COUNT_OF(copies) &&
           !(error = copy(client, draft, follows, &copies[*count]))) {
        follows = task_annex(segment, draft)->detaching.public_id;
        draft = task_annex(segment, draft)->detaching.next;
        ++*count;
    }
    if (*count == 0)
        return error;

    // None may start before the writer is free to save it.
    for (size_t i = 0; i < *count; i++)
        if (task_journal_entry(segment, copies[i]))
            journal_slot_mark(segment, copies[i]);
    journal_submit_numbered();
    clients_remember_value(client, request->serial, *count);

    for (size_t i = 0; i < *count; i++)
        transitions_review(copies[i]);
    return 0;
}

int detached_find(client_id client, weir_task number, bool has_waited, weir_task *id)
{
    *id = numbers_find(number);
    struct journal_entry *entry = task_journal_entry(segment, *id);
    if (entry && entry->saved != JOURNAL_REFUSED) {
        entry->wanted_ns = now_ns;
        return 0;
    }

    *id = 0;
    if (has_waited && segment->shared->journal_slot.lookups[client].error)
        return error_of_journal();
    if (entry || has_waited || number == 0 || number > journal_now()->last_number)
        return task_error_stale(number);

    journal_look_up(client, number);
    return 0;
}

int detached_forget(int fd, uint64_t *count)
{
    size_t size;
    weir_task *ids = (weir_task *)file_load(fd, SIZE_MAX, &size);
    if (!ids)
        return error_system("cannot read the list of tasks");

    *count = 0;
    for (size_t i = 0; i < size / sizeof *ids; i++) {
        client_id owner;
        weir_task id = task_is_number(ids[i]) ? numbers_find(ids[i]) : ids[i];
        if (lookup_task(id, &owner).phase != TASK_FINISHED || owner != CLIENT_POOL)
            continue;

        transitions_review_cell(task_cell(id));
        *count += retention_expire(id);
    }
    free(ids);
    return 0;
}
