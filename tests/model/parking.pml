/* A model of the parking of lanes (shm/channel_lanes.h). A client pushes three tasks on its lane, the
 * scheduler parks the lane whenever it has just seen it empty, and a worker looks only in the lanes
 * that it has listed. Waking the worker is protocol.pml's subject; here it never sleeps.
 *
 * Checked: the worker takes every task. Each WITHOUT_ macro removes a step, and check.sh shows that
 * the model then fails.
 */
#define TASKS 3
#define PARKINGS 3

byte pushed, taken, version;
bool is_parked;

#define is_empty (taken == pushed)

inline unpark()
{
    is_parked = false;
#ifndef WITHOUT_NEW_VERSION
    version++
#endif
}

inline unpark_if_parked()
{
    if
    :: is_parked -> unpark()
    :: else
    fi
}

active proctype client()
{
    do
    :: pushed < TASKS ->
#ifdef WITHOUT_PUSHING_FIRST
        unpark_if_parked();
        pushed++
#else
        pushed++;
        unpark_if_parked()
#endif
    :: else -> break
    od
}

active proctype scheduler()
{
    byte parkings;

    do
    :: parkings < PARKINGS && !is_parked && is_empty ->
        is_parked = true;
        if
#ifndef WITHOUT_SECOND_LOOK
        :: !is_empty -> unpark()
#endif
        :: else -> version++
        fi;
        parkings++
    :: break
    od
}

active proctype worker()
{
    byte listed_version;
    bool is_listed = true;

    do
    :: listed_version != version ->
#ifdef WITHOUT_READING_VERSION_FIRST
        is_listed = !is_parked;
        listed_version = version
#else
        listed_version = version;
        is_listed = !is_parked
#endif
    :: atomic { is_listed && !is_empty -> taken++ }
    od
}

init
{
    /* When nothing else can move. */
    timeout;
    assert(taken == TASKS)
}
