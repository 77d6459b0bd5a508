#include "perf/contender.h"

#include "perf/support.h"

#define PATTERN 0x9e3779b97f4a7c15

struct message message_for(uint64_t number)
{
    struct message message;
    for (size_t i = 0; i < COUNT_OF(message.words); i++)
        message.words[i] = number + i * PATTERN;
    return message;
}

uint64_t message_number(const char *from, const struct message *message)
{
    for (size_t i = 0; i < COUNT_OF(message->words); i++)
        if (message->words[i] != message->words[0] + i * PATTERN)
            perf_fail("%s garbled an answer", from);
    return message->words[0];
}
