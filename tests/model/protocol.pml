/* A model of how tasks are claimed and finished, how leases are revoked, and how processes sleep and
 * wake: one client, two tasks, two workers and the scheduler, in one channel with a cap of CAP.
 *
 * With a cap of 2 the workers race. With a cap of 1, once in a run and at any step, the scheduler
 * asks for a lease back, or there is a fault: a worker is killed, or is taken for stopped and has
 * its lease seized, or the scheduler is killed. (Both at once are too many states.) The scheduler
 * ticks only after a fault, so a wake-up that is lost without one shows as a hang.
 *
 * Checked: no task runs twice, no more than CAP run at once, and the client gets both results.
 * Memory is sequentially consistent here, as the code's atomics are. Each WITHOUT_ macro removes a
 * step, and check.sh shows that the model then fails.
 */
#define NOBODY 2

mtype = { UNSENT, QUEUED, RETURNED, HELD, RUNNING, FINISHED, NONE, FRESH, BUSY, IDLE, SEIZED };

mtype phase[2] = UNSENT;
byte owner[2] = NOBODY;
byte head, tail;
bool completion[2], client_eventcount;

mtype lease[2] = NONE;
bool recalled[2], eventcount[2], sleeper[2];
byte worker_slot_task[2] = NOBODY;
byte spinner = NOBODY;
bool wanted, doorbell;

bool granted[2];            /* the control region */
bool dead[2], buried[2], to_seize[2], to_recall[2];
bool faulted, scheduler_killed, tick_due;

bool has_run[2], in_task[2], done;

#define has_task(w) (worker_slot_task[w] != NOBODY && phase[worker_slot_task[w]] == RUNNING && owner[worker_slot_task[w]] == w)
#define waits(t) (phase[t] == RETURNED || (phase[t] == QUEUED && t < tail))
#define backlog (waits(0) + waits(1))
#define idle_holder(w) (granted[w] && !has_task(w))
#define eligible(w) (!granted[w] && lease[w] == NONE && !buried[w])

inline alert()
{
    if
    :: spinner != NOBODY
    :: else ->
        if
        :: atomic { sleeper[0] -> sleeper[0] = false } eventcount[0] = false
        :: atomic { !sleeper[0] && sleeper[1] -> sleeper[1] = false } eventcount[1] = false
        :: !sleeper[0] && !sleeper[1] ->
            if
            :: wanted
            :: else -> wanted = true; doorbell = true
            fi
        fi
    fi
}

inline announce(task)
{
    completion[task] = true;
    client_eventcount = false
}

active proctype client()
{
    d_step { phase[0] = QUEUED; tail = 1 }
    alert();
    d_step { phase[1] = QUEUED; tail = 2 }
    alert();

    do
    :: completion[0] && completion[1] -> break
    :: else ->
        client_eventcount = true;
        if
        :: completion[0] && completion[1]
        :: else -> !client_eventcount
        fi
    od;
    done = true
}

/* Sets t to the task at the front of either lane, and moves the head past any that is taken. */
inline look()
{
    do
    :: d_step {
            t = (phase[0] == RETURNED -> 0 : (phase[1] == RETURNED -> 1 : (head < tail -> head : NOBODY)))
       }
        if
        :: atomic { t != NOBODY && phase[t] != QUEUED && phase[t] != RETURNED ->
                    head = (head == t -> t + 1 : head) }
        :: else -> break
        fi
    od
}

inline stop_spinning()
{
    d_step { spinner = (spinner == w -> NOBODY : spinner) }
}

inline hand_over()
{
    stop_spinning();
    if
    :: backlog > 0 -> alert()
    :: else
    fi
}

inline run_task()
{
    hand_over();
    d_step {
        assert(!has_run[t]);
        has_run[t] = true;
        in_task[w] = true;
        assert(in_task[0] + in_task[1] <= CAP)
    }
    d_step { in_task[w] = false; phase[t] = FINISHED; owner[t] = NOBODY }
    announce(t)
}

proctype worker(bit w) provided (!dead[w])
{
    byte t = NOBODY;
    bool ran;

unleased:
    do
    :: lease[w] != NONE -> break
    :: else ->
        eventcount[w] = true;
        if
        :: lease[w] != NONE -> eventcount[w] = false
        :: else -> !eventcount[w]
        fi
    od;
    ran = false;

begin:
    if
    :: atomic { lease[w] == FRESH || lease[w] == IDLE -> lease[w] = BUSY }
    :: else -> goto leave
    fi;

    do
    :: lease[w] == SEIZED || (recalled[w] && ran) -> break
    :: else ->
        look();
        if
        :: t == NOBODY -> break
        :: else
        fi;
#ifndef WITHOUT_INTENT
        worker_slot_task[w] = t;
#endif
        if
#ifdef WITHOUT_SWAP
        :: waits(t) -> d_step { phase[t] = RUNNING; owner[t] = w }
#else
        :: atomic { waits(t) -> phase[t] = RUNNING; owner[t] = w }
#endif
#ifdef WITHOUT_INTENT
            worker_slot_task[w] = t;
#endif
            if
#ifndef WITHOUT_SEIZED_CHECK
            :: lease[w] == SEIZED -> d_step { phase[t] = HELD; owner[t] = NOBODY } doorbell = true
#endif
            :: else -> run_task(); ran = true
            fi
        :: else
        fi;
        t = NOBODY
    od;

    if
    :: atomic { lease[w] == BUSY && !recalled[w] -> lease[w] = IDLE }
    :: else -> goto leave
    fi;

    d_step { spinner = (spinner == NOBODY -> w : spinner) }
    if
    :: spinner == w && (backlog > 0 || lease[w] != IDLE)
    :: true -> /* it has spun for long enough */
#ifdef WITHOUT_ANNOUNCING_FIRST
        sleeper[w] = true;
        stop_spinning();
        t = (backlog > 0 || lease[w] != IDLE -> 0 : NOBODY);
        eventcount[w] = true;
#else
        eventcount[w] = true;
        sleeper[w] = true;
        stop_spinning();
#ifndef WITHOUT_LAST_LOOK
        t = (backlog > 0 || lease[w] != IDLE -> 0 : NOBODY);
#endif
#endif
        atomic { t != NOBODY || !eventcount[w] -> eventcount[w] = false; t = NOBODY }
        sleeper[w] = false
    fi;
    goto begin;

leave:
    stop_spinning();
    if
    :: atomic { lease[w] == BUSY || lease[w] == SEIZED -> lease[w] = NONE; recalled[w] = false }
        doorbell = true
    :: else -> hand_over()
    fi;
    goto unleased
}

inline end_lease()
{
    d_step { spinner = (spinner == w -> NOBODY : spinner); sleeper[w] = false }
    granted[w] = false
}

inline repeat_completion()
{
#ifndef WITHOUT_REPEATED_COMPLETION
    atomic {
        if
        :: worker_slot_task[w] != NOBODY && phase[worker_slot_task[w]] == FINISHED -> announce(worker_slot_task[w])
        :: else
        fi
    }
#else
    skip
#endif
}

inline check_worker()
{
    if
    :: dead[w] && !buried[w] ->
        if
        :: atomic { has_task(w) -> phase[worker_slot_task[w]] = FINISHED } announce(worker_slot_task[w])
        :: else -> repeat_completion()
        fi;
        end_lease();
        buried[w] = true
    :: atomic { !dead[w] && to_seize[w] -> to_seize[w] = false; lease[w] = SEIZED }
        eventcount[w] = false
    :: atomic { !dead[w] && !to_seize[w] && to_recall[w] ->
                to_recall[w] = false;
                if
#ifdef WITHOUT_IDLE_CHECK
                :: lease[w] == BUSY -> granted[w] = false
#endif
                :: lease[w] == IDLE -> lease[w] = NONE
                :: lease[w] == NONE
                :: else -> recalled[w] = true
                fi }
    :: else
    fi;

    atomic {
        if
        :: granted[w] && (lease[w] == NONE || lease[w] == SEIZED) && !has_task(w) -> end_lease()
        :: else
        fi
    }
}

inline wake_idle()
{
    d_step {
        eventcount[0] = eventcount[0] && !idle_holder(0);
        eventcount[1] = eventcount[1] && !idle_holder(1)
    }
}

active proctype scheduler()
{
    bit w;

    do
    :: {
            atomic { doorbell -> doorbell = false }
            check_worker();
            atomic { w = 1; check_worker() }
            d_step {
                w = 0;
                phase[0] = (phase[0] == HELD -> RETURNED : phase[0]);
                phase[1] = (phase[1] == HELD -> RETURNED : phase[1])
            }

            wanted = false;
            if
            :: backlog > 0 && (spinner == NOBODY || tick_due) -> wake_idle()
            :: else
            fi;
            d_step {
                spinner = (tick_due && spinner != NOBODY && !idle_holder(spinner) -> NOBODY : spinner);
                tick_due = false
            }

            if
            :: backlog > idle_holder(0) + idle_holder(1) ->
                wanted = true;
                if
                :: atomic { granted[0] + granted[1] < CAP && (eligible(0) || eligible(1)) ->
                            w = !eligible(0); granted[w] = true }
                    d_step { lease[w] = FRESH; recalled[w] = false }
                    d_step { eventcount[w] = false; w = 0; doorbell = true }
                :: else
                fi
            :: else
            fi
       } unless {
            /* Its successor rings every eventcount, and begins with a tick. */
            atomic { scheduler_killed ->
                scheduler_killed = false; eventcount[0] = false; eventcount[1] = false; w = 0;
                tick_due = true; doorbell = true }
       }
    od
}

init
{
    atomic { run worker(0); run worker(1) }

    atomic {
        if
#if CAP > 1
        :: skip
#else
        :: to_recall[0] = true; doorbell = true
        :: dead[0] = true; in_task[0] = false; faulted = true; doorbell = true
        :: to_seize[0] = true; faulted = true; doorbell = true
        :: scheduler_killed = true; faulted = true
#endif
        fi
    }

    /* When nothing else can move. */
    if
    :: atomic { timeout && faulted -> tick_due = true; doorbell = true }
    :: !faulted
    fi;
    timeout;
    assert(done)
}
