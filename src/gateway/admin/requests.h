// What this pool's clients ask about the cluster, over the gateway's own socket. Where the answer
// is with other nodes the gateway asks them, and waits a moment.
#pragma once

#include "gateway/dispatch/messages.h"

int inquiries_open(void);

// Answers those that have waited long enough.
void inquiries_step(void);

message_handler inquiries_on_question, inquiries_on_answer;
