// What this pool's clients ask about the cluster, over the gateway's own socket. Where the answer
// is with other nodes the gateway asks them, and waits a moment.
#pragma once

#include "gateway/letters.h"

int inquiries_open(void);

// Answers those that have waited long enough.
void inquiries_tend(void);

letter_handler inquiries_on_question, inquiries_on_answer;
