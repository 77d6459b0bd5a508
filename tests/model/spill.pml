/* A model of one task that may be SPILLED (shm/gateway_slot.h, and while_spilled() in
 * shm/lifecycle.c). The gateway and a worker race to claim it. The other node refuses it, finishes
 * it or crashes on it, and it has one retry. At any step the gateway may die, once, and the
 * scheduler may cancel the task.
 *
 * Checked: one attempt runs at a time; none begins beyond the retries, or after a cancel or a signal;
 * the count of tasks that are away covers all that the gateway writes to, and ends at 0; and the task
 * finishes once, and its client hears. Each WITHOUT_ macro removes a step, and check.sh shows that the
 * model then fails.
 */
#define RETRIES 1

mtype = { QUEUED, HELD, RUNNING, ENDING, SPILLED, FINISHED, RETURNED, DONE, CRASHED, LOST };

/* The task's state, which is one word. */
mtype phase = QUEUED;
bool is_cancelled, was_signalled;
byte retries;

byte away;
bool has_cancellations, doorbell, completion;
bool gateway_is_dead, worker_is_dead, cancel_is_due;

/* What is really so. An endless task ends only if it is cancelled. */
bool is_endless, runs_here, runs_there, must_not_start;
byte attempts, finishes;

inline begin_attempt(runs)
{
    assert(!runs_here && !runs_there && attempts <= RETRIES);
    runs = true;
    attempts++
}

inline finish()
{
    phase = FINISHED;
    finishes++
}

/* What becomes of a spilled task that has these marks. */
inline next_state(what, cancelled, signalled)
{
    if
    :: what == DONE || cancelled || signalled -> finish()
    :: else ->
        if
        :: what == RETURNED -> phase = HELD
        :: what != RETURNED && retries < RETRIES -> phase = HELD; retries++
        :: else -> finish()
        fi
    fi;
    is_cancelled = false;
    was_signalled = false
}

active proctype worker() provided (!worker_is_dead)
{
    atomic { phase == QUEUED -> phase = RUNNING; assert(!must_not_start); begin_attempt(runs_here) }
    !is_endless;
    if
    :: atomic { phase == RUNNING -> runs_here = false; finish() } completion = true
    :: else
    fi
}

/* The mark comes first, so that it outlives the gateway. */
inline pass_signal_on()
{
#ifndef WITHOUT_SIGNAL_MARK
    was_signalled = true;
#endif
    must_not_start = true
}

inline await_other_node()
{
    if
    :: event = RETURNED
    :: d_step { begin_attempt(runs_there) }
        if
        :: pass_signal_on()
        :: skip
        fi;
        do
        :: !is_endless -> event = DONE; break
        :: event = CRASHED; break
        :: true -> /* nothing more comes until it is told to cancel */
            atomic { has_cancellations || !is_endless -> has_cancellations = false }
            if
            :: is_cancelled -> event = DONE; break
            :: else
            fi
        od;
        runs_there = false
    fi
}

inline settle()
{
    assert(away > 0 && phase == SPILLED); /* it writes the output */
    do
    :: saw_cancelled = is_cancelled;
        atomic {
            if
#ifndef WITHOUT_SETTLING_SWAP
            :: saw_cancelled != is_cancelled
#endif
            :: else ->
                next_state(event, saw_cancelled, was_signalled);
                event = phase;
                break
            fi
        }
    od;

    if
    :: event == FINISHED -> assert(away > 0); completion = true
    :: else ->
#ifndef WITHOUT_HAND_BACK_RING
        doorbell = true
#else
        skip
#endif
    fi;
    away--
}

inline run_gateway()
{
    do
    :: phase == QUEUED ->
#ifndef WITHOUT_COUNTING_FIRST
        away++;
#endif
        if
#ifdef WITHOUT_CLAIMING_SWAP
        :: phase == QUEUED -> phase = SPILLED;
#else
        :: atomic { phase == QUEUED -> phase = SPILLED; assert(!must_not_start) }
#endif
            assert(away > 0);
#ifdef WITHOUT_COUNTING_FIRST
            away++;
#endif
            await_other_node();
            settle()
        :: else -> away--
        fi
    od
}

proctype gateway() provided (!gateway_is_dead)
{
    mtype event;
    bool saw_cancelled;
    run_gateway()
}

proctype next_gateway()
{
    mtype event;
    bool saw_cancelled;
    run_gateway()
}

inline cancel()
{
    do
    :: atomic { phase == QUEUED || phase == HELD -> finish(); must_not_start = true }
        completion = true;
        break
    :: atomic { phase == RUNNING -> phase = ENDING }
        d_step { worker_is_dead = true; runs_here = false }
        d_step { finish() }
        completion = true;
        break
#ifdef WITHOUT_CANCELLING_SWAP
    :: phase == SPILLED -> d_step { phase = SPILLED; is_cancelled = true; must_not_start = true }
#else
    :: atomic { phase == SPILLED -> is_cancelled = true; must_not_start = true }
#endif
#ifndef WITHOUT_CANCELLATION_FLAG
        has_cancellations = true;
#endif
        break
    :: phase == FINISHED -> break
    od
}

inline requeue()
{
    d_step { phase = (phase == HELD -> QUEUED : phase) }
}

/* The gateway may have died between a swap and the word that it owed somebody. */
inline recover()
{
    if
#ifndef WITHOUT_SETTLING_SPILLED
    :: atomic { phase == SPILLED -> next_state(LOST, is_cancelled, was_signalled) }
        if
        :: phase == FINISHED -> completion = true
        :: else -> requeue()
        fi
#endif
#ifndef WITHOUT_REQUEUEING_HELD
    :: phase == HELD -> requeue()
#endif
#ifndef WITHOUT_REPEATED_COMPLETION
    :: phase == FINISHED -> completion = true
#endif
    :: else
    fi;
#ifndef WITHOUT_RESET
    away = 0;
#endif
    run next_gateway()
}

active proctype scheduler()
{
    bool has_recovered;

    do
    :: atomic { doorbell -> doorbell = false } requeue()
    :: atomic { cancel_is_due -> cancel_is_due = false } cancel()
    :: atomic { gateway_is_dead && !has_recovered -> has_recovered = true } recover()
    od
}

init
{
    atomic {
        if
        :: skip
        :: cancel_is_due = true
        :: cancel_is_due = true; is_endless = true
        fi;
        run gateway()
    }

    /* The other node ends the tasks of a gateway that has gone. */
    if
    :: d_step { gateway_is_dead = true; runs_there = false }
    :: skip
    fi;

    /* When nothing else can move. */
    timeout;
    assert(completion && phase == FINISHED && finishes == 1 && away == 0)
}
