#include "shm/lane.h"

#include "base/fault.h"

// A slot is 0, or an id under these bits, which tell most garbage from an id that is merely stale.
#define SLOT_MARK ((uint64_t)0x15 << TASK_ID_BITS)

enum { PEEK_STEPS_MAX = 4096, FETCH_DISTANCE = 3 };

static union lane_position position_load(const _Atomic uint64_t *word)
{
    return (union lane_position){.word = atomic_load(word)};
}

static struct chunk *chunk_at(const struct segment *segment, union lane_position position)
{
    return &segment_cell(segment, position.chunk)->chunk;
}

// For a position that has been read from the segment. NULL if it is in no chunk.
static const struct chunk *chunk_look_up(const struct segment *segment,
                                         union lane_position position)
{
    return position.slot < CHUNK_SLOTS && segment_has_cell(segment, position.chunk)
               ? chunk_at(segment, position)
               : NULL;
}

// A slow reader's chunk may have become a task, which is being written. The reader then finds that
// the head has moved, and discards what it read. ThreadSanitizer cannot know that.
#if __has_attribute(disable_sanitizer_instrumentation)
#define MAY_READ_STALE __attribute__((disable_sanitizer_instrumentation, noinline))
#else
#define MAY_READ_STALE
#endif

MAY_READ_STALE static uint64_t slot_load(const struct chunk *chunk, union lane_position position)
{
    return atomic_load(&chunk->slots[position.slot]);
}

MAY_READ_STALE static union lane_position chunk_after(const struct chunk *chunk,
                                                      union lane_position position)
{
    return (union lane_position){.chunk = atomic_load(&chunk->next), .serial = position.serial + 1};
}

static union lane_position position_after(const struct chunk *chunk, union lane_position position)
{
    if (position.slot == CHUNK_SLOTS - 1)
        return chunk_after(chunk, position);

    position.slot++;
    return position;
}

static int64_t chunks_between(union lane_position from, union lane_position to)
{
    // Serials wrap, so take the difference in the top bits, where the sign falls into place.
    return (int64_t)(((uint64_t)to.serial - from.serial) << 29) >> 29;
}

void lane_reset(struct lane *lane)
{
    // A reader may be moving the head into one more chunk at this moment.
    union lane_position start = {.serial = position_load(&lane->head).serial + 2};
    atomic_store(&lane->head, start.word);
    atomic_store(&lane->tail, start.word);
}

static void give_chunks(struct lane_writer *writer, struct cell_allocator *allocator, int64_t count)
{
    for (; count > 0 && cell_allocator_holds(allocator, writer->oldest.chunk); count--) {
        union lane_position spent = writer->oldest;
        writer->oldest = chunk_after(chunk_at(allocator->segment, spent), spent);
        cell_allocator_give(allocator, spent.chunk);
    }
}

static cell_id take_chunk(struct cell_allocator *allocator)
{
    cell_id cell = cell_allocator_take(allocator);
    if (!cell)
        return 0;

    struct chunk *chunk = &segment_cell(allocator->segment, cell)->chunk;
    for (int slot = 0; slot < CHUNK_SLOTS; slot++)
        atomic_store_explicit(&chunk->slots[slot], 0, memory_order_relaxed);
    return cell;
}

void lane_reclaim(struct lane_writer *writer, struct cell_allocator *allocator)
{
    int64_t used = chunks_between(writer->oldest, writer->tail);
    if (used == 0)
        return;

    const struct lane *lane = &allocator->segment->shared->lanes[writer->lane];
    int64_t passed = chunks_between(writer->oldest, position_load(&lane->head));
    if (passed <= used)
        give_chunks(writer, allocator, passed);
}

bool lane_prepare(struct lane_writer *writer, struct cell_allocator *allocator)
{
    struct lane *lane = &allocator->segment->shared->lanes[writer->lane];

    if (!writer->tail.chunk) {
        writer->tail = (union lane_position){.chunk = take_chunk(allocator),
                                             .serial = position_load(&lane->head).serial};
        writer->oldest = writer->tail;
        atomic_store(&lane->head, writer->tail.word);
        return writer->tail.chunk != 0;
    }

    if (writer->tail.slot < CHUNK_SLOTS - 1 || writer->spare)
        return true;

    lane_reclaim(writer, allocator);
    writer->spare = take_chunk(allocator);
    return writer->spare != 0;
}

void lane_push(struct lane_writer *writer, const struct segment *segment, weir_task id)
{
    struct chunk *chunk = chunk_at(segment, writer->tail);
    unsigned slot = writer->tail.slot;

    if (slot < CHUNK_SLOTS - 1) {
        writer->tail.slot++;
    } else {
        atomic_store_explicit(&chunk->next, writer->spare, memory_order_relaxed);
        FAULT_POINT(chunk_linked);
        writer->tail =
            (union lane_position){.chunk = writer->spare, .serial = writer->tail.serial + 1};
        writer->spare = 0;
    }

    atomic_store(&chunk->slots[slot], SLOT_MARK | id);
    FAULT_POINT(task_published);

    // Only the scheduler reads the tail, to size the backlog.
    atomic_store_explicit(&segment->shared->lanes[writer->lane].tail, writer->tail.word,
                          memory_order_release);
    FAULT_POINT(lane_counted);
}

void lane_abandon(struct lane_writer *writer, struct cell_allocator *allocator)
{
    if (writer->tail.chunk)
        give_chunks(writer, allocator, chunks_between(writer->oldest, writer->tail) + 1);
    cell_allocator_give(allocator, writer->spare);
    *writer = (struct lane_writer){.lane = writer->lane};
}

static const struct task *slot_task(const struct segment *segment, uint64_t slot, weir_task *id)
{
    *id = slot ^ SLOT_MARK;
    return *id >> TASK_ID_BITS || !segment_has_cell(segment, task_cell(*id))
               ? NULL
               : task_at(segment, *id);
}

static bool is_queued_in(union task_state state, lane_id lane)
{
    return state.phase == TASK_QUEUED && state.owner == lane;
}

enum lane_sight lane_peek(const struct segment *segment, lane_id lane, struct lane_front *front)
{
    const _Atomic uint64_t *head = &segment->shared->lanes[lane].head;

    for (int steps = 0; steps < PEEK_STEPS_MAX; steps++) {
        front->head = position_load(head);
        const struct chunk *chunk = chunk_look_up(segment, front->head);
        if (!chunk)
            return front->head.chunk ? LANE_GARBLED : LANE_EMPTY;

        FAULT_POINT(head_read);
        uint64_t slot = slot_load(chunk, front->head);
        if (atomic_load(head) != front->head.word)
            continue;
        if (slot == 0)
            return LANE_EMPTY;

        const struct task *task = slot_task(segment, slot, &front->id);
        if (!task)
            return LANE_GARBLED;

        segment_fetch_cell(segment, task_cell(front->id));
        front->state = task_state(task, front->id);
        if (is_queued_in(front->state, lane))
            return LANE_READY;
        lane_advance(segment, lane, front->head);
    }
    return LANE_UNSURE;
}

// The chunk may be stale, but a fetch changes nothing.
void lane_fetch_ahead(const struct segment *segment, union lane_position head)
{
    const struct chunk *chunk = chunk_at(segment, head);
    unsigned slot = head.slot + FETCH_DISTANCE;
    if (slot >= CHUNK_SLOTS) {
        slot -= CHUNK_SLOTS;
        chunk = chunk_look_up(segment, chunk_after(chunk, head));
    }

    if (chunk)
        segment_fetch_cell(segment,
                           task_cell(slot_load(chunk, (union lane_position){.slot = slot})));
}

void lane_advance(const struct segment *segment, lane_id lane, union lane_position head)
{
    union lane_position next = position_after(chunk_at(segment, head), head);
    atomic_compare_exchange_strong(&segment->shared->lanes[lane].head, &head.word, next.word);
    FAULT_POINT(lane_advanced);
}

static int64_t slots_between(union lane_position from, union lane_position to)
{
    return chunks_between(from, to) * CHUNK_SLOTS + (int)to.slot - (int)from.slot;
}

enum lane_sight lane_measure(const struct segment *segment, lane_id lane, struct lane_front *front,
                             uint64_t *depth)
{
    // The tail is written after the slot. So every slot before an earlier reading of it is filled,
    // and the head is at most one slot past a later reading.
    const _Atomic uint64_t *tail = &segment->shared->lanes[lane].tail;
    union lane_position earlier = position_load(tail);
    enum lane_sight sight = lane_peek(segment, lane, front);
    int64_t slots = slots_between(front->head, position_load(tail));

    bool hole = sight == LANE_EMPTY && slots_between(front->head, earlier) > 0;
    if (hole || slots < -1 || slots > (int64_t)CELLS_MAX * CHUNK_SLOTS)
        sight = LANE_GARBLED;

    *depth = sight == LANE_READY || sight == LANE_UNSURE ? (slots > 0 ? slots : 1) : 0;
    return sight;
}

uint64_t lane_walk(const struct segment *segment, lane_id lane, uint64_t steps,
                   bool (*visit)(weir_task id, void *context), void *context)
{
    union lane_position position = position_load(&segment->shared->lanes[lane].head);
    uint64_t passed = 0;

    for (const struct chunk *chunk; passed < steps && (chunk = chunk_look_up(segment, position));) {
        weir_task id;
        const struct task *task = slot_task(segment, slot_load(chunk, position), &id);
        if (!task || (is_queued_in(task_state(task, id), lane) && !visit(id, context)))
            break;

        position = position_after(chunk, position);
        passed++;
    }
    return passed;
}
