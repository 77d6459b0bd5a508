// Fault points lie between the steps of each protocol that crosses processes. In a build with
// WEIR_FAULTS a test arms one, and the first process to reach it sends itself a signal. In any
// other build they are nothing.
#pragma once

#include <stdatomic.h>
#include <sys/types.h>

#define FAULT_MAP(X)                                                                              \
    X(client_connected)                                                                           \
    X(request_sent) X(task_drafted) X(chunk_linked) X(task_published) X(lane_counted)             \
        X(sleeper_chosen) X(channel_wanted) X(flag_raised) X(doorbell_written) X(block_intended)  \
            X(block_taken) X(notices_taken) X(task_withdrawn) X(task_released) X(worker_attached) \
                X(worker_prepared) X(lease_begun) X(claim_intended) X(task_claimed)               \
                    X(lane_advanced) X(lookout_posted) X(lookout_left) X(output_written)          \
                        X(task_finished) X(notice_posted) X(poll_fired) X(task_referred)          \
                            X(lease_rested) X(sleeper_listed) X(bell_announced) X(lease_returned) \
                                X(command_started) X(command_exited) X(client_accepted)           \
                                    X(request_read) X(request_handled) X(request_answered)        \
                                        X(queue_entered) X(slab_entered) X(slab_sealed)           \
                                            X(slab_emptied) X(seat_entered) X(worker_cloned)      \
                                                X(grant_entered) X(grant_offered) X(lease_urged)  \
                                                    X(lease_over) X(task_ending) X(task_held)     \
                                                        X(task_requeued) X(task_settled)          \
                                                            X(worker_buried) X(client_cut_off)    \
                                                                X(client_swept)                   \
                                                                    X(detached_drafted)           \
                                                                        X(detached_stamped)

enum fault {
#define FAULT_NAME(name) FAULT_##name,
    FAULT_MAP(FAULT_NAME) FAULT_COUNT,
};

// The content of the file that $WEIR_FAULT_FILE names.
struct fault_trap {
    atomic_int armed; // an enum fault, or FAULT_COUNT
    int signal;
    _Atomic pid_t victim;
};

#ifdef WEIR_FAULTS
void fault_reach(enum fault fault);
#define FAULT_POINT(name) fault_reach(FAULT_##name)
#else
#define FAULT_POINT(name) ((void)0)
#endif
